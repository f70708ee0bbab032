//! What the platform and the container tell the connector.

use std::fs;
use std::path::{Path, PathBuf};

use super::units::MB;

const MAX_SPILL: u64 = 4096 * MB;

#[derive(Debug, Clone, Default)]
pub struct Environment {
    /// Airbyte or Pipeloom started this run, rather than PyAirbyte or a shell.
    pub on_platform: bool,
    pub in_image: bool,
    /// Set if the platform sends the input over sockets, in place of stdin.
    pub sockets: Option<SocketSettings>,
    pub legacy_file_transfer: bool,
    pub staging_folder: PathBuf,
    pub temp_folder: PathBuf,
    pub role_external_id: Option<String>,
    /// Follows the container's CPU quota.
    pub cores: usize,
    pub container_memory: Option<u64>,
    pub spill_limit: u64,
}

#[derive(Debug, Clone, Default)]
pub struct SocketSettings {
    /// Separated by commas.
    pub paths: String,
    pub format: Option<String>,
    pub mapping_file: Option<PathBuf>,
}

impl Environment {
    pub fn detect() -> Self {
        let variable = |name| {
            std::env::var(name)
                .ok()
                .filter(|value| !value.trim().is_empty())
        };
        let is = |name, expected| {
            variable(name).is_some_and(|value| value.trim().eq_ignore_ascii_case(expected))
        };
        let storage = variable("CONNECTOR_STORAGE_LIMIT_BYTES")
            .and_then(|bytes| bytes.trim().parse::<u64>().ok());
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        Self {
            on_platform: variable("WORKER_JOB_ID").is_some(),
            in_image: variable("AIRBYTE_ENTRYPOINT").is_some(),
            sockets: is("DATA_CHANNEL_MEDIUM", "SOCKET").then(|| SocketSettings {
                paths: variable("DATA_CHANNEL_SOCKET_PATHS").unwrap_or_default(),
                format: variable("DATA_CHANNEL_FORMAT"),
                mapping_file: variable("NAMESPACE_MAPPING_PATH").map(PathBuf::from),
            }),
            legacy_file_transfer: is("USE_FILE_TRANSFER", "true"),
            staging_folder: variable("AIRBYTE_STAGING_DIRECTORY")
                .unwrap_or("/staging/files".to_owned())
                .into(),
            temp_folder: std::env::temp_dir(),
            role_external_id: variable("AWS_ASSUME_ROLE_EXTERNAL_ID"),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            container_memory: memory_limit(Path::new("/sys/fs/cgroup"), &membership),
            spill_limit: storage.map_or(MAX_SPILL, |bytes| (bytes / 2).min(MAX_SPILL)),
        }
    }

    /// What the process takes now; 0 where the system does not say.
    pub fn resident_memory() -> usize {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let kilobytes = status.lines().find_map(|line| {
            line.strip_prefix("VmRSS:")?
                .trim_end_matches("kB")
                .trim()
                .parse()
                .ok()
        });
        kilobytes.unwrap_or(0usize) * 1024
    }
}

/// The lowest limit on the process's control group and its ancestors, under cgroup v1 or v2.
fn memory_limit(mount: &Path, membership: &str) -> Option<u64> {
    let limits = membership.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mount.join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let limit = |group: &Path| {
            fs::read_to_string(root.join(group).join(file))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        Path::new(group.trim_start_matches('/'))
            .ancestors()
            .filter_map(limit)
            .min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_of_either_cgroup_version_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("pod/memory.max", "600\n"),
            ("pod/app/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "900\n"),
        ] {
            let path = mount.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        assert_eq!(memory_limit(mount.path(), "0::/pod/app\n"), Some(600));
        assert_eq!(
            memory_limit(mount.path(), "5:cpu:/x\n4:memory:/docker/abc\n"),
            Some(900)
        );
        assert_eq!(memory_limit(mount.path(), "0::/\n"), None);
    }
}
