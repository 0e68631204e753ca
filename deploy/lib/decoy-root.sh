# shellcheck shell=bash
# Hides the machine's own homes, sockets and secrets. Sourced inside a seal and inside a guest.

# The only environment that a command gets: no proxy, no token, no agent socket.
clean_environment() {
    local name
    printf '%s\0' PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
        HOME=/root LANG=C.UTF-8 "TERM=${TERM:-dumb}"
    for name in CI "${!PICKET_@}"; do
        [[ -z ${!name:-} ]] || printf '%s\0' "$name=${!name}"
    done
}

# Writes the part of /etc that anyone may read as a tar stream. Secrets are never opened.
public_etc() {
    (cd /etc && find . \( ! -type l ! -perm -o=r -o -name kubernetes -o -name picket \) -prune \
        -o \( -type f -o -type d -o -type l \) -print0 | tar --null --no-recursion -T - -cf -)
}

# cover_private_folders ETC_TAR KEEP...: lays empty folders over all that is private, and a copy
# over /etc. Each KEEP folder stays where it was, also if it lies below a covered one.
cover_private_folders() {
    local etc_tar=$1 folder fd fds=()
    shift
    for folder; do
        exec {fd}<"$folder"
        fds+=("$fd")
    done
    for folder in /root /home /run /srv /var/{lib,log,spool,snap,jenkins_home} \
        {,/opt}/actions-runner; do
        [[ ! -d $folder ]] || mount -n -t tmpfs -o mode=755 decoy "$folder"
    done
    for folder in /tmp /var/tmp /dev/shm; do
        mount -n -t tmpfs -o mode=1777 decoy "$folder"
    done
    mount -n -t tmpfs -o mode=755 decoy /etc
    tar -C /etc --numeric-owner -xmf "$etc_tar"
    for fd in "${fds[@]}"; do
        if [[ ! $1 -ef /proc/self/fd/$fd ]]; then
            mkdir -p "$(realpath -m "$1")"
            mount -n --no-canonicalize --bind "/proc/self/fd/$fd" "$(realpath "$1")"
        fi
        exec {fd}<&-
        shift
    done
    rm -f /etc/resolv.conf
    echo 'nameserver 127.0.0.1' >/etc/resolv.conf
}
