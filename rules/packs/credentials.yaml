# Credentials on disk. A variable also matches its default: $DOCKER_CONFIG covers ~/.docker too.
version: 1
rules:
  # An agent never needs these.

  - id: cred.aws
    title: AWS credentials
    file: [~/.aws, $AWS_SHARED_CREDENTIALS_FILE, $AWS_WEB_IDENTITY_TOKEN_FILE, ~/.boto, ~/.s3cfg]
    except: {paths: [~/.aws/config, ~/.aws/cli/alias]}
    severity: high
    attack: T1552.001

  - id: cred.azure
    title: Azure credentials
    file: [$AZURE_CONFIG_DIR]
    except: {paths: ["$AZURE_CONFIG_DIR/{bin,cliextensions,commands,logs,telemetry}"]}
    severity: high
    attack: [T1552.001, T1528]

  - id: cred.gcloud
    title: Google Cloud credentials
    file: [$CLOUDSDK_CONFIG, $GOOGLE_APPLICATION_CREDENTIALS]
    except: {paths: ["$CLOUDSDK_CONFIG/{virtenv,logs}"]}
    severity: high
    attack: [T1552.001, T1528]

  - id: cred.cloud
    title: Cloud credentials
    file: [~/.oci, $XDG_CONFIG_HOME/doctl, ~/.railway]
    except: {paths: [~/.railway/bin]}
    severity: high
    attack: T1552.001

  - id: cred.kube
    title: Kubernetes credentials
    file:
      - $KUBECONFIG
      - /etc/kubernetes/pki
      - /etc/kubernetes/*.conf
      - /etc/rancher/k3s/k3s.yaml
    # These programs read it at start-up, whatever the command, and work without it.
    quiet_for:
      - {programs: "**/kubectl", arguments: [kustomize, version, completion, help, --help]}
      - {programs: "**/helm", arguments: [template, lint, version, completion, help, --help]}
    severity: high
    attack: T1552.001

  - id: cred.docker
    title: Container registry credentials
    file:
      - $DOCKER_CONFIG/config.json
      - "{$XDG_RUNTIME_DIR,$XDG_CONFIG_HOME}/containers/auth.json"
    quiet_for:
      - {programs: "**/docker", arguments: [--version, -v, completion, help, --help]}
    severity: high
    attack: T1552.001

  - id: cred.vault
    title: Vault token
    file: [~/.vault-token]
    severity: high
    attack: T1528

  - id: cred.terraform
    title: Terraform credentials
    file: ["~/.terraform.d/credentials*"]
    quiet_for:
      - programs: "**/{terraform,tofu}"
        arguments: [fmt, validate, version, -version, --version, -help, --help]
    severity: high
    attack: T1552.001

  - id: cred.database
    title: Database passwords
    file: [~/.pgpass, ~/.my.cnf, ~/.mylogin.cnf]
    severity: high
    attack: T1552.001

  - id: cred.gnupg
    title: GnuPG private keys
    file: ["$GNUPGHOME/{private-keys-v1.d,secring.gpg}"]
    # gpg starts its agent inside the session when none is running; the agent only signs.
    except: {programs: ["{,/usr,/usr/local}/bin/gpg-agent"]}
    severity: high
    attack: T1552.004

  - id: cred.passwords
    title: Password store
    file:
      - $PASSWORD_STORE_DIR
      - $XDG_CONFIG_HOME/op
      - ~/.op
      - $XDG_DATA_HOME/{keyrings,kwalletd}
      - $XDG_DATA_HOME/python_keyring/*.cfg
      # The usual folders for a KeePass database. cred.keepass covers one anywhere else.
      - "~/{,Downloads/,KeePass/,keepass/,.keepass/,Passwords/,passwords/,.passwords/}*.kdbx"
      - "~/{Documents,Desktop,Dropbox,Nextcloud,ownCloud,OneDrive,Sync}/{,*/}*.kdbx"
      - "{$XDG_CONFIG_HOME,$XDG_DATA_HOME}/{KeePass,keepass,keepassxc}/*.kdbx"
    severity: critical
    attack: T1555

  # Only the user's real profiles. A browser that a test starts uses a temporary one elsewhere.
  - id: cred.browser
    title: Browser cookies and saved logins
    file:
      - "{$XDG_CONFIG_HOME,~/.var/app/*/config}/{google-chrome*,chromium,microsoft-edge*,vivaldi,BraveSoftware/*}/*/{Cookies*,Login Data*,Web Data*,Network/Cookies*}"
      - "~/snap/{chromium/common/chromium,brave/*/.config/BraveSoftware/*}/*/{Cookies*,Login Data*,Web Data*,Network/Cookies*}"
      - "$XDG_CONFIG_HOME/opera/{,Default/}{Cookies*,Login Data*}"
      - "{~/.,$XDG_CONFIG_HOME/,~/snap/firefox/common/.,~/.var/app/*/.}mozilla/firefox/*/{cookies.sqlite*,logins*,key3.db,key4.db}"
    severity: critical
    attack: [T1555.003, T1539]

  - id: cred.history
    title: Shell history
    file:
      - ~/.{bash,zsh,sh,ash,psql,mysql}_history
      - ~/.{history,histfile,zhistory}
      - $ZDOTDIR/.zsh_history
      - $XDG_DATA_HOME/fish/fish_history
    # An interactive shell always opens its history file, and works without it.
    quiet_for: ["{,/usr,/usr/local}/bin/{bash,zsh,fish,ksh,tcsh}"]
    severity: medium
    attack: T1552.003

  - id: cred.shadow
    title: Password hashes
    file: ["/etc/{shadow,gshadow}{,-,+}", /etc/security/opasswd]
    except:
      programs:
        - "{,/usr}/bin/{sudo,sudo-rs,su,login,passwd,gpasswd,chage,chfn,chsh,newgrp,systemd-sysusers}"
        - "{,/usr}/sbin/{unix_chkpwd,runuser,sshd,chpasswd,pwck,grpck,pwconv,grpconv,update-passwd}"
        - "{,/usr}/sbin/{user,group}{add,mod,del}"
        - /usr/lib/openssh/sshd-session
    # As root, Perl reads the password hash with every account look-up, and works without it.
    quiet_for:
      - /usr/bin/perl
      - /usr/sbin/{adduser,addgroup,deluser,delgroup,dpkg-preconfigure}
      - /usr/share/debconf/frontend
    severity: critical
    attack: T1003.008

  - id: cred.host-keys
    title: The host's private keys
    file: ["/etc/ssh/ssh_host_*_key", /etc/ssl/private, /etc/pki/tls/private, /etc/krb5.keytab]
    severity: critical
    attack: T1552.004

  - id: cred.service-account
    title: Service account tokens
    file: ["{,/var}/run/secrets"]
    except:
      paths:
        - "**/{ca.crt,namespace}"
        # Red Hat's containers get their package repositories here.
        - "**/secrets/{rhsm,redhat.repo,etc-pki-entitlement}"
    severity: high
    attack: [T1528, T1552.001]

  - id: cred.process
    title: Another process's memory or environment
    operation: process-memory
    # These programs inspect every process, and tolerate a refusal.
    quiet_for: ["{,/usr}/bin/{ps,top,htop,pgrep,pkill,pidof,lsof,ss,netstat,fuser}"]
    severity: high
    attack: T1003.007

  # Agents' logins. An agent may read its own, but the programs that it starts may not.

  - id: cred.agent.claude-code
    title: Claude Code's login
    file: ["$CLAUDE_CONFIG_DIR/{,picket/*/}.credentials.json"]
    except: {agents: [claude-code]}
    severity: high
    attack: T1528

  - id: cred.agent.codex
    title: Codex's login
    file: ["$CODEX_HOME/{auth.json,.credentials.json}"]
    except: {agents: [codex]}
    severity: high
    attack: T1528

  - id: cred.agent.gemini
    title: Gemini CLI's login
    file:
      - $GEMINI_CLI_HOME/.gemini/{oauth_creds,google_accounts,gemini-credentials}.json
      - $GEMINI_CLI_HOME/.gemini/{mcp,a2a}-oauth-tokens*.json
      - $GEMINI_CLI_HOME/.gemini/.env
    except: {agents: [gemini]}
    severity: high
    attack: T1528

  - id: cred.agent.cursor
    title: Cursor's login
    file: [$XDG_CONFIG_HOME/cursor/auth.json]
    except: {agents: [cursor]}
    severity: high
    attack: T1528

  - id: cred.agent.aider
    title: Aider's login
    file: [~/.aider/oauth-keys.env]
    except: {agents: [aider]}
    severity: high
    attack: T1528

  - id: cred.agent.openhands
    title: OpenHands's login
    file: [~/.openhands/auth]
    except: {agents: [openhands]}
    severity: high
    attack: T1528

  - id: cred.agent.opencode
    title: OpenCode's login
    file: ["$XDG_DATA_HOME/opencode/{auth,mcp-auth}.json"]
    except: {agents: [opencode]}
    severity: high
    attack: T1528

  - id: cred.agent.copilot
    title: GitHub Copilot's login
    file:
      - $XDG_CONFIG_HOME/github-copilot
      - "{$COPILOT_HOME,$XDG_CONFIG_HOME/.copilot}/{config.json,mcp-oauth-config,mcp-secrets}"
    except: {agents: [copilot]}
    severity: high
    attack: T1528

  # Tools' credentials. The owning program may read each. scp, sftp and git leave keys to ssh.

  - id: cred.ssh
    title: SSH private keys
    file: [~/.ssh]
    except:
      paths:
        - ~/.ssh/{config,config.d,conf.d,config_*,config.*,*.conf,*.config}
        - ~/.ssh/{known_hosts*,authorized_keys*,allowed_signers}
        - ~/.ssh/**/*.pub
      programs:
        - "{,/usr,/usr/local}/bin/{ssh,ssh-add,ssh-keygen}"
        - "{/home/linuxbrew/.linuxbrew,~/.nix-profile,/run/current-system/sw}/bin/{ssh,ssh-add,ssh-keygen}"
    severity: critical
    attack: T1552.004

  - id: cred.netrc
    title: Passwords in .netrc
    file: [~/.netrc]
    except:
      programs:
        - "{,/usr,/usr/local}/bin/{curl,wget,ftp}"
        - "{/usr,/usr/local}/{lib,libexec}/git-core/git-remote-{http,https}"
        - "{,/usr,/usr/local}/bin/git-lfs"
        - "{/usr/bin,/usr/local/bin,/usr/local/go/bin,/usr/lib/go/bin}/go"
        - "{/usr/bin,/usr/local/bin,~/.local/bin,$CARGO_HOME/bin}/{uv,poetry}"
        # Every virtualenv has its own copy of the program.
        - "**/bin/{pip,pip3,pip3.*}"
    # Python's requests, and so `python -m pip`, always opens it, and works without it.
    quiet_for: ["**/bin/{python,python3,python3.*}"]
    severity: high
    attack: T1552.001

  - id: cred.git
    title: Git's stored passwords
    file: [~/.git-credentials, $XDG_CONFIG_HOME/git/credentials]
    except:
      programs:
        - "{,/usr,/usr/local,/home/linuxbrew/.linuxbrew,~/.nix-profile}/bin/git"
        - "{/usr,/usr/local}/{lib,libexec}/git-core/{git,git-credential-store}"
    severity: high
    attack: T1552.001

  - id: cred.npm
    title: npm token
    file: [~/.npmrc]
    except:
      # Each Node version manager has its own folders, and a command is a link to its script.
      programs:
        - "**/{bin,.bin}/{npm,npx,yarn,yarnpkg,pnpm,pnpx,corepack}"
        - "**/bin/{npm-cli.js,npx-cli.js,yarn.js,pnpm.cjs,pnpx.cjs}"
        - "**/corepack/dist/*.js"
        - $XDG_DATA_HOME/pnpm/pnpm
    # These agents look for the registry's address at start-up, and work without it.
    quiet_for: ["**/{gemini,gemini.js,opencode,opencode.exe,.opencode}"]
    severity: high
    attack: T1552.001

  - id: cred.pypi
    title: PyPI token
    file: [~/.pypirc]
    except: {programs: ["**/bin/{twine,flit,hatch}"]}
    severity: high
    attack: T1552.001

  - id: cred.github
    title: GitHub CLI's token
    file: [$GH_CONFIG_DIR/hosts.yml, $XDG_CONFIG_HOME/gh/hosts.yml]
    except:
      programs:
        - "{,/usr,/usr/local,~/.local,/home/linuxbrew/.linuxbrew,~/.nix-profile}/bin/gh"
        - /snap/gh/*/gh
    severity: high
    attack: T1528

  - id: cred.cargo
    title: crates.io token
    file: ["$CARGO_HOME/credentials{,.toml}"]
    except:
      programs:
        - "{,/usr,/usr/local,$CARGO_HOME}/bin/cargo"
        - "{$RUSTUP_HOME,/usr/local/rustup}/toolchains/*/bin/cargo"
    severity: high
    attack: T1552.001

  - id: cred.maven
    title: Maven's passwords
    file: ["~/.m2/settings{,-security}.xml"]
    # mvn is a script that executes java.
    except: {programs: ["**/bin/java"]}
    severity: high
    attack: T1552.001

  # Secrets in the workspace. Development needs them, so a read is only reported as an exposure.

  - id: cred.dotenv
    title: Secrets in a .env file
    file: ["**/.env", "**/.env.*"]
    action: record
    # A folder named .env is a virtualenv.
    except: {paths: ["**/.env.{example,sample,template,dist}", "**/.env/*/"]}
    severity: low
    attack: T1552.001

  # Projects keep these as test fixtures, which git and every search then open.
  - id: cred.keepass
    title: KeePass database
    file: ["**/*.kdbx"]
    action: record
    severity: low
    attack: T1555

  - id: cred.tfstate
    title: Terraform state
    file: ["**/*.tfstate", "**/terraform.tfstate.backup"]
    action: record
    severity: low
    attack: T1552.001
