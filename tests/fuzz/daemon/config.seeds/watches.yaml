host_root: /host
watches:
- {cgroup: /docker, per_child: true, profile: ci, mode: audit, record: violations}
- {cgroup: /k.slice, children: ["*/cri-*.scope"], except: [a], pods: ["ci/*"], while_down: ignore}
