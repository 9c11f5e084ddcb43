# Shell functions that download from Debian 13 through the host's configured mirror, without touching apt's state.

# Prints the mirror's address, or nothing if the host does not run Debian.
get_debian_mirror() {
    if command -v apt-get >/dev/null && . /etc/os-release && [ "$ID" = debian ]; then
        apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $VERSION_CODENAME" | head -n 1
    fi
}

# run_isolated_apt TYPE ARGUMENT... runs apt-get in the new directory ./apt. TYPE is deb or deb-src.
run_isolated_apt() (
    mkdir -p apt/lists/partial apt/cache
    cd apt
    echo "$1 [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(get_debian_mirror) trixie main" >sources.list
    shift
    for arguments in update "$*"; do
        apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=- \
            -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD/cache" $arguments
    done
)
