# shellcheck shell=bash
# Packages that only guests see. They hold daemons, so they are unpacked into the cache and never
# installed, and their maintainer scripts do not run.

# unpack_packages FOLDER PACKAGE...
unpack_packages() (
    local folder=$1 package top
    rm -rf "$folder.new"
    mkdir -p "$folder.new/"{debs,root/usr,root/etc}
    cd "$folder.new/debs" || exit
    (($# == 1)) || apt-get -qq -o APT::Sandbox::User=root download "${@:2}"
    for package in ./*.deb; do
        [[ ! -e $package ]] || dpkg-deb --fsys-tarfile "$package" | tar -x -C ../root --exclude=doc
    done
    cd ../root || exit
    # On the host these are links into /usr, which a folder in a higher layer would hide.
    for top in bin sbin lib lib64; do
        [[ ! -d $top ]] || { cp -al "$top" usr && rm -r "$top"; }
    done
    rm -rf ../debs var run
    mv "$folder.new" "$folder"
)

# packages_folder CACHE LIST GROUP: prints a folder with what the host lacks of that group in LIST.
packages_folder() {
    local wanted missing folder
    read -ra wanted < <(awk -v group="$3" '$1 == group { $1 = ""; printf "%s", $0 } END { print "" }' "$2")
    if ((${#wanted[@]} == 0)); then
        echo "$2 has no group $3" >&2
        return 1
    fi
    missing=$(apt-get -s install --no-install-recommends "${wanted[@]}" |
        sed -nE 's/^Inst (\S+) [^(]*\((\S+).*/\1=\2/p' | sort)
    folder=$1/$3-$(md5sum <<<"$missing" | cut -c1-12)
    mkdir -p "$1"
    (
        flock 9
        # shellcheck disable=SC2086 # one package a word
        [[ -d $folder ]] || unpack_packages "$folder" $missing >&2
    ) 9>"$folder.lock"
    echo "$folder/root"
}
