//! Inside the image, a folder is safe to write to only if it outlives the container.

use std::path::{Component, Path, PathBuf};

use crate::error::{Error, Result};

const LOCAL: &str = "/local";

pub fn require_mounted_local(folder: &Path) -> Result<()> {
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    if resolve(folder).is_some_and(|folder| is_under_mounted_local(&folder, &mounts)) {
        return Ok(());
    }
    Err(Error::config(format!(
        "The setting s3_endpoint names the folder {}, which would vanish with the container. \
         Mount a volume at {LOCAL} and use a folder under it, such as file://{LOCAL}/out.",
        folder.display()
    )))
}

/// Follows links and `..`, in a path whose end may not exist yet.
fn resolve(folder: &Path) -> Option<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(folder).ok()?.components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    Some(resolved)
}

fn is_under_mounted_local(folder: &Path, mountinfo: &str) -> bool {
    let mut mount_points = mountinfo
        .lines()
        .filter_map(|line| line.split(' ').nth(4))
        .map(|point| PathBuf::from(point.replace("\\040", " ")));
    mount_points.any(|point| point.starts_with(LOCAL) && folder.starts_with(point))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mount_at_or_under_local_counts() {
        let mounted = |folder: &str, point: &str| {
            let mounts = format!(
                "1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 8:1 /data {point} rw - ext4 /dev/a rw\n"
            );
            is_under_mounted_local(&resolve(Path::new(folder)).unwrap(), &mounts)
        };
        assert!(
            mounted("/local/out", "/local") && mounted("/local/my lake/a", "/local/my\\040lake")
        );
        assert!(
            !mounted("/local/out", "/tmp")
                && !mounted("/local/../tmp", "/local")
                && !mounted("/localhost", "/local")
        );
    }
}
