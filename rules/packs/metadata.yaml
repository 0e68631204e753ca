# Cloud metadata services. The rest of 169.254.0.0/16 holds time and name services.
version: 1
rules:
  - id: net.metadata
    title: Cloud metadata service
    connect:
      # AWS, Azure, Google, Oracle, DigitalOcean, OpenStack, Firecracker
      - 169.254.169.254
      - fd00:ec2::254
      - fd20:ce::254
      - fd00:c1::a9fe:a9fe
      - fd00:a9fe:a9fe::1
      - fe80::a9fe:a9fe
      - 64:ff9b::a9fe:a9fe # through NAT64
      # ECS, EKS pod identity, GKE
      - 169.254.170.2
      - 169.254.170.23
      - fd00:ec2::23
      - 169.254.169.252
      # Azure WireServer
      - 168.63.129.16:80
      - 168.63.129.16:32526
      # Alibaba, Scaleway, Tencent
      - 100.100.100.200
      - 169.254.42.42
      - fd00:42::42
      - 169.254.0.23
    # On Google Cloud and Azure, the DNS resolver has the same address.
    except: {ports: [53]}
    severity: high
    attack: T1552.005
