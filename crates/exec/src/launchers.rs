//! Programs that are known by name.

const CONTAINER_VERBS: &str = "run exec start restart up shell launch enter";

/// Container clients. Each starts a command only with one of [`CONTAINER_VERBS`].
const CONTAINER_CLIENTS: &str = "docker docker-compose nvidia-docker podman podman-compose podman-remote \
    nerdctl ctr crictl buildah runc runsc apptainer singularity enroot kubectl lxc incus distrobox toolbox";

/// These start a command through a daemon, or are static and change the user.
const LAUNCHERS: &str = "ssh rsh srun sbatch qsub bsub systemd-run flatpak-spawn gosu";

/// Arguments with which one of [`LAUNCHERS`] prints information or transfers files.
const PASSIVE_ARGUMENTS: &str =
    "-G -V --version --help git-upload-pack git-receive-pack git-lfs-authenticate rsync scp sftp";

/// Privileged programs that libraries and tools run, and that start no command of the user's.
const SYSTEM_HELPERS: &str = "nvidia-modprobe fusermount fusermount3 mount umount newuidmap newgidmap \
    ping unix_chkpwd ssh-keysign utempter";

fn is_listed(list: &str, word: &[u8]) -> bool {
    list.as_bytes().split(|&byte| byte == b' ').any(|listed| listed == word)
}

pub fn starts_command_elsewhere<'a>(
    name: &[u8],
    arguments: impl Iterator<Item = &'a [u8]>,
) -> bool {
    let mut first_words =
        arguments.filter_map(|argument| argument.split(|&byte| byte == b' ').next());
    if is_listed(CONTAINER_CLIENTS, name) {
        first_words.any(|word| is_listed(CONTAINER_VERBS, word))
    } else {
        is_listed(LAUNCHERS, name) && !first_words.any(|word| is_listed(PASSIVE_ARGUMENTS, word))
    }
}

pub fn is_system_helper(name: &[u8]) -> bool {
    is_listed(SYSTEM_HELPERS, name)
}
