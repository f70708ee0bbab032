//! Which objects an overwrite may delete. No I/O.

use crate::airbyte::plan::SyncPlan;
use crate::layout::Fit;
use crate::store::ObjectMetadata;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Old,
    /// The stream's own, from the generation being written.
    Current,
    /// The stream's own, from another generation that stays.
    Retained,
    /// It is not the stream's old data at all.
    Keep,
}

/// Judges an object that existed at the start of the run.
pub fn judge(plan: &SyncPlan, stream: usize, key: &str, metadata: &ObjectMetadata) -> Verdict {
    let names_no_stream = metadata.stream.is_none();
    if metadata.manifest_version.is_some()
        || (names_no_stream && key.starts_with(&plan.manifest_folder))
    {
        return Verdict::Keep;
    }
    let own = &plan.streams[stream];
    // Cleaned names are often shared, so there only the metadata can show whose an object is.
    let fit = own.plan.layout.fit(key).max(if metadata.stream.is_some() {
        own.plan.layout.cleaned_fit(key)
    } else {
        Fit::None
    });
    let needed = match metadata.generation {
        _ if metadata.is_transferred => Fit::Folder,
        Some(_) => Fit::OtherExtension,
        None => Fit::Exact,
    };
    let fits_another = || {
        plan.streams
            .iter()
            .enumerate()
            .any(|(index, other)| index != stream && other.plan.layout.fit(key) >= needed)
    };
    let is_own = fit >= needed
        && metadata.stream.as_ref().map_or_else(
            || !metadata.is_transferred && !fits_another(),
            |_| metadata.stream == own.plan.metadata.stream,
        );
    let is_of_this_run = metadata
        .file_id
        .as_ref()
        .is_some_and(|id| id.starts_with(&plan.run_id));
    let generation = metadata.generation.unwrap_or(0);
    match generation {
        _ if !is_own || is_of_this_run => Verdict::Keep,
        _ if own.replaces.includes(generation) => Verdict::Old,
        _ if generation == own.generation() => Verdict::Current,
        _ => Verdict::Retained,
    }
}
