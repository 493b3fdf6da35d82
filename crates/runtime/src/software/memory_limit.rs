//! How much memory the process may use: the machine's, or less if a cgroup limits it.

#![allow(unsafe_code)]

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// In bytes.
pub fn get_memory_limit() -> u64 {
    static LIMIT: LazyLock<u64> = LazyLock::new(|| {
        // SAFETY: these are plain queries.
        let physical_bytes = unsafe {
            libc::sysconf(libc::_SC_PHYS_PAGES) as u64 * libc::sysconf(libc::_SC_PAGESIZE) as u64
        };
        let [cgroups, mounts] = ["cgroup", "mountinfo"].map(|name| {
            let bytes = fs::read(format!("/proc/thread-self/{name}")).unwrap_or_default();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        let read_file = |path: &Path| fs::read_to_string(path).ok();
        find_cgroup_limit(&cgroups, &mounts, read_file)
            .map_or(physical_bytes, |limit| limit.min(physical_bytes))
    });
    *LIMIT
}

fn lists_memory_controller(list: &str) -> bool {
    list.split(',').any(|name| name == "memory")
}

/// Returns the lowest limit of the process's cgroup and its visible ancestors, in versions 1 and 2.
/// `cgroups` and `mounts` are the texts of proc(5)'s `cgroup` and `mountinfo`.
fn find_cgroup_limit(
    cgroups: &str,
    mounts: &str,
    read_file: impl Fn(&Path) -> Option<String>,
) -> Option<u64> {
    let find_limit_in_mount = |line: &str| {
        let (mount, file_system) = line.split_once(" - ")?;
        let [_, _, _, root, mount_point, ..] = mount.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (limit_file, is_hierarchy): (_, fn(&str) -> bool) =
            match file_system.split(' ').collect::<Vec<_>>()[..] {
                ["cgroup2", ..] => ("memory.max", str::is_empty),
                ["cgroup", _, options] if lists_memory_controller(options) => {
                    ("memory.limit_in_bytes", lists_memory_controller)
                }
                _ => return None,
            };
        let mut memberships =
            cgroups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let (_, cgroup) = memberships.find(|(controllers, _)| is_hierarchy(controllers))?;
        // A container's mount starts at its own cgroup. `mountinfo` escapes systemd's backslashes.
        let relative_path = Path::new(cgroup).strip_prefix(root.replace("\\134", "\\")).ok()?;
        let read_limit = |ancestor: &Path| {
            read_file(&Path::new(mount_point).join(ancestor).join(limit_file))?
                .trim()
                .parse::<u64>()
                .ok()
        };
        relative_path.ancestors().filter_map(read_limit).min()
    };
    mounts.lines().filter_map(find_limit_in_mount).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_lowest_limit_of_both_cgroup_versions() {
        let read_file = |path: &Path| {
            let text = match path.to_str()? {
                "/v2/jobs/one/memory.max" => "max",
                "/v2/jobs/memory.max" => "3000",
                "/v2/memory.max" => "5000",
                "/v1/jobs/one/memory.limit_in_bytes" => "2000",
                "/v1/memory.limit_in_bytes" => "7000",
                _ => return None,
            };
            Some(format!("{text}\n"))
        };
        let version_2 = "30 25 0:26 / /v2 rw shared:4 - cgroup2 cgroup2 rw";
        let version_1 = "40 36 0:36 / /v1 rw - cgroup cgroup rw,memory";
        let container = "40 36 0:36 /docker/abc /v1 ro - cgroup cgroup rw,memory";
        let cpu_only = "40 36 0:36 / /v1 rw - cgroup cgroup rw,cpu";
        for (cgroups, mounts, expected) in [
            ("0::/jobs/one", version_2, Some(3000)),
            ("0::/", version_2, Some(5000)),
            ("5:cpu:/\n4:memory:/jobs/one\n0::/", version_1, Some(2000)),
            ("4:memory:/docker/abc", container, Some(7000)),
            ("5:cpu:/jobs/one", cpu_only, None),
        ] {
            assert_eq!(find_cgroup_limit(cgroups, mounts, read_file), expected, "{cgroups}");
        }
    }
}
