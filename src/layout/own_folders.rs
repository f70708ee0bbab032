//! The folders that the connector keeps for itself: manifests, dead letters and a consumer's state.
//! They lie in the part of the bucket path that has no variable, so that they are in one
//! place after every run.

use super::hive::{self, Position};
use super::template::{self, Segment};

pub fn manifest_folder(bucket_path: &str) -> String {
    own_folder(bucket_path, "_manifests")
}

pub fn dead_letter_folder(bucket_path: &str) -> String {
    own_folder(bucket_path, "_dead_letters")
}

/// The folder of a consumer group's state.
pub fn state_folder(bucket_path: &str, group: &str) -> String {
    let mut folder = own_folder(bucket_path, "_ds3");
    hive::push_escaped(group, Position::Unlabelled, &mut folder);
    folder + "/"
}

/// The folder that holds Iceberg's namespaces, or `None` if the path has a variable.
pub fn warehouse_folder(bucket_path: &str) -> Option<String> {
    let is_fixed = |segment: &Segment| matches!(segment, Segment::Text(_));
    let segments = template::split(bucket_path).ok()?;
    segments
        .iter()
        .all(is_fixed)
        .then(|| own_folder(bucket_path, ""))
}

fn own_folder(bucket_path: &str, name: &str) -> String {
    let fixed = match template::split(bucket_path).as_deref() {
        Ok([Segment::Text(whole)]) => whole,
        Ok([Segment::Text(start), ..]) => start.rsplit_once('/').map_or("", |(folder, _)| folder),
        _ => "",
    };
    let folder = template::collapse_slashes(&format!("{fixed}/{name}/"));
    folder.trim_start_matches('/').to_owned()
}

/// A stream's folder among the manifests. Names are escaped and not cleaned, so no two streams
/// share one.
pub fn manifest_subfolder(namespace: Option<&str>, stream: &str) -> String {
    let mut folder = String::new();
    for name in namespace.into_iter().chain([stream]) {
        let name = if name.is_empty() { "\0" } else { name };
        hive::push_escaped(name, Position::Unlabelled, &mut folder);
        folder.push('/');
    }
    folder
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_folder_ends_before_the_first_variable() {
        for (bucket_path, start) in [
            ("d", "d/"),
            ("/a//b/", "a/b/"),
            ("/", ""),
            ("", ""),
            ("d/${YEAR}/x", "d/"),
            ("d/x_$<NAMESPACE>", "d/"),
            ("raw_${YEAR}", ""),
        ] {
            assert_eq!(manifest_folder(bucket_path), format!("{start}_manifests/"));
        }
    }

    #[test]
    fn no_name_leaves_its_folder_or_takes_anothers() {
        for (namespace, stream, folder) in [
            (Some("public"), "users", "public/users/"),
            (None, "users", "users/"),
            (Some(""), "users", "%00/users/"),
            (None, "public/users", "public%2Fusers/"),
            (Some(".."), "订单", "%2E%2E/订单/"),
        ] {
            assert_eq!(manifest_subfolder(namespace, stream), folder);
        }
    }
}
