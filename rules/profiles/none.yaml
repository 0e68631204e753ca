# What every policy starts from: picket's own protection, and the rules that `dns` and `egress` use.
version: 1
extends: [tamper, network]
