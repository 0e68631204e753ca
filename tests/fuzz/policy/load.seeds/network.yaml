extends: none
mode: audit
rules:
  - {id: db, connect: ["10.2.0.0/16:5432-5433", "[fd00::/8]:1", localhost], except: {ports: [53]}}
  - {id: broker, socket: [/run/b.sock, "@b*"], except: {own_servers: true}}
  - {id: tamper.bpf, action: off}
dns: {default: deny, allow: [pypi.org, "*.a.org"], deny: [], tunnel: alert}
egress: {default: deny, allow: ["pypi.org:443", 10.0.0.0/8], after_exposure: deny, min_ttl: 5}
