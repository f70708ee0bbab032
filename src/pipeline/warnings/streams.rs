//! Warnings about what a config makes of its streams' names and schemas.

use indexmap::IndexMap;

use super::columns::ColumnReview;
use crate::config::{Config, Extractor, Format, MB, TimestampUnit};
use crate::error::Result;
use crate::format::{self, RowEncoder};
use crate::layout::{KeyInputs, KeyNames, Partitioner};
use crate::pipeline::plan::Plan;
use crate::schema::{Declaration, StreamSchema, Style, Target};
use crate::telemetry::listed;

/// Resolving a schema takes several times what the result keeps, and so does writing a block.
const MEMORY_PER_ENCODER_BYTE: u64 = 4;
const OWN_PATH: &str = "give the stream a path of its own in stream_overrides";

/// Takes each stream while its schema is at hand.
#[derive(Default)]
pub struct StreamReview {
    warnings: Vec<String>,
    undeclared_fields: Vec<String>,
    by_folder: IndexMap<Box<str>, Vec<Neighbour>>,
}

/// One of the streams that write to a folder.
struct Neighbour {
    stream: Box<str>,
    /// A hash of what its keys have after the folder.
    file_name: u64,
    /// Hashes of its folder, and of its whole path, with other spellings of its names.
    uncleaned_folder: u64,
    uncleaned_path: u64,
    preserved_path: u64,
}

fn hash(text: &str) -> u64 {
    std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), text)
}

fn folder_of(key: &str) -> &str {
    &key[..key.rfind('/').map_or(0, |slash| slash + 1)]
}

fn naming_remedy(would_preserving_help: bool) -> String {
    if would_preserving_help {
        format!("Set preserve_names to keep the letters of every script, or {OWN_PATH}.")
    } else {
        format!("preserve_names keeps only letters and digits, so {OWN_PATH}.")
    }
}

impl StreamReview {
    pub fn add_keys(&mut self, stream: &str, inputs: &KeyInputs) -> Result<()> {
        let names = KeyNames::new(inputs)?;
        let key = format!("{}{}", names.path, inputs.settings.file_name_pattern);
        let folder = folder_of(&key);
        let file_name = &key[folder.len()..];
        let remedy = naming_remedy(names.preserved_path != names.path);
        if let Some(problem) = cleaning_problem(&names) {
            self.warnings
                .push(format!("Stream {stream}: in keys, {problem}. {remedy}"));
        } else if file_name.starts_with(['_', '.']) {
            self.warnings.push(format!(
                "Stream {stream}: its keys are like {key}, and Athena, Spark and others skip a \
                 file whose name starts with _ or a dot. Change s3_path_format or \
                 file_name_pattern."
            ));
        }
        let uncleaned_key = format!(
            "{}{}",
            names.uncleaned_path, inputs.settings.file_name_pattern
        );
        let neighbours = self.by_folder.entry(folder.into()).or_default();
        // Most folders have one stream.
        neighbours.reserve_exact(usize::from(neighbours.is_empty()));
        neighbours.push(Neighbour {
            stream: stream.into(),
            file_name: hash(file_name),
            uncleaned_folder: hash(folder_of(&uncleaned_key)),
            uncleaned_path: hash(&names.uncleaned_path),
            preserved_path: hash(&names.preserved_path),
        });
        Ok(())
    }

    pub fn add_schema(
        &mut self,
        plan: &Plan,
        config: &Config,
        schema: &StreamSchema,
        encoder: &dyn RowEncoder,
    ) {
        let stream = &plan.name;
        self.check_path_fields(plan, schema);
        let about_types = encoder.warnings().iter();
        self.warnings
            .extend(about_types.map(|warning| format!("Stream {stream}: {warning}")));
        self.warnings
            .extend(review_columns(plan, &config.format, schema, encoder).warnings(stream));
        if schema.is_cut && config.format.is_typed() && plan.settings.avro_schema.is_none() {
            self.warnings.push(format!(
                "Stream {stream}: the $refs of its schema unfold into too many columns, so the \
                 later ones are stored as JSON text. To choose the columns yourself, give the \
                 stream an avro_schema in stream_overrides."
            ));
        }
        let needed = plan.sizes.encoder_memory as u64 * MEMORY_PER_ENCODER_BYTE;
        if needed > config.memory_limit {
            self.warnings.push(format!(
                "Stream {stream} has so many columns that the run may pass its memory limit. \
                 Raise memory_limit_mb to {} or more.",
                needed.div_ceil(MB)
            ));
        }
    }

    fn check_path_fields(&mut self, plan: &Plan, schema: &StreamSchema) {
        let Some(partitioner) = &plan.layout.partitioner else {
            return;
        };
        for name in partitioner.fields() {
            self.check_declared(&plan.name, name, &format!("${{FIELD:{name}}}"), schema);
        }
        if let Some(name) = &plan.settings.timestamp_field
            && plan.settings.extractor == Extractor::RecordField
            && partitioner.uses_time()
        {
            self.check_declared(
                &plan.name,
                name,
                &format!("the timestamp_field {name}"),
                schema,
            );
        }
        // A unit shows that the user expects a numeric cursor to be read, which it never is.
        if plan.settings.extractor == Extractor::Cursor
            && plan.settings.timestamp_unit != TimestampUnit::Millis
            && partitioner.uses_time()
            && !partitioner.reads_time_from_field()
        {
            self.warnings.push(format!(
                "Stream {} has no cursor that is declared as a date or a timestamp, so its folders \
                 come from emitted_at, and timestamp_unit has no effect. To read a number, set \
                 timestamp_extractor RecordField and timestamp_field.",
                plan.name
            ));
        }
    }

    fn check_declared(&mut self, stream: &str, name: &str, variable: &str, schema: &StreamSchema) {
        // The name may be a path, or that of a field with a dot in it.
        let steps: Vec<String> = name.split('.').map(str::to_owned).collect();
        let is_missing_whole =
            matches!(schema.find(&[name.to_owned()]), Declaration::Missing { .. });
        if is_missing_whole && let Declaration::Missing { similar } = schema.find(&steps) {
            let hint = similar
                .map(|similar| format!(" Did you mean {similar}?"))
                .unwrap_or_default();
            self.undeclared_fields.push(format!(
                "Stream {stream} does not declare the field of {variable}, so its records will \
                 probably go to the default partition.{hint} Correct the name, or {OWN_PATH}."
            ));
        }
    }

    /// Warnings of fields that a path reads and a stream does not declare. A run does not give
    /// them, since it finds out from its records.
    pub fn undeclared_fields(&self) -> &[String] {
        &self.undeclared_fields
    }

    pub fn into_warnings(mut self) -> Vec<String> {
        for (folder, streams) in &self.by_folder {
            self.warnings
                .extend(shared_folder_warnings(folder, streams));
        }
        self.warnings
    }
}

/// What cleaning did to a stream's names that hides its folder or makes it meaningless.
fn cleaning_problem(names: &KeyNames) -> Option<String> {
    let is_blank = |(name, spelled): &&(String, String)| {
        let is_changed = name != spelled || matches!(name.as_str(), "." | "..");
        is_changed && !spelled.contains(char::is_alphanumeric)
    };
    if let Some((name, _)) = names.spellings.iter().find(is_blank) {
        return Some(format!(
            "the name {name} is left with no letter or digit: {}",
            folder_of(&names.path)
        ));
    }
    let mut segments = names.path.split('/').zip(names.uncleaned_path.split('/'));
    let (segment, uncleaned) = segments
        .find(|(segment, uncleaned)| segment.starts_with('_') && !uncleaned.starts_with('_'))?;
    Some(format!(
        "{uncleaned} becomes {segment}, and Athena, Spark and others skip what starts with _"
    ))
}

fn shared_folder_warnings(folder: &str, streams: &[Neighbour]) -> Vec<String> {
    let differ = |group: &[&Neighbour], part: fn(&Neighbour) -> u64| {
        group.iter().any(|other| part(other) != part(group[0]))
    };
    let warning = |group: &[&Neighbour]| {
        let remedy = if differ(group, |stream| stream.uncleaned_path) {
            let remedy = naming_remedy(differ(group, |stream| stream.preserved_path));
            format!("Their names are cleaned to the same text. {remedy}")
        } else {
            "Nothing in a key tells their files apart. Put ${NAMESPACE}/${STREAM_NAME}/ in \
             s3_path_format."
                .to_owned()
        };
        let names = listed(group.iter().map(|neighbour| &neighbour.stream));
        format!(
            "The streams {names} share the folder {folder}, so a table over it mixes their rows. \
             {remedy}"
        )
    };
    let all: Vec<&Neighbour> = streams.iter().collect();
    if differ(&all, |stream| stream.uncleaned_folder) {
        return vec![warning(&all)];
    }
    // Streams may share a folder on purpose, if their files' names tell them apart.
    let mut by_file_name = IndexMap::<u64, Vec<&Neighbour>>::new();
    for stream in all {
        by_file_name
            .entry(stream.file_name)
            .or_default()
            .push(stream);
    }
    by_file_name
        .values()
        .filter(|group| group.len() > 1)
        .map(|group| warning(group))
        .collect()
}

fn review_columns(
    plan: &Plan,
    format: &Format,
    schema: &StreamSchema,
    encoder: &dyn RowEncoder,
) -> ColumnReview {
    let settings = &plan.settings;
    let reserved = format::reserved(
        settings.metadata_columns,
        settings.rescue_column && plan.can_rescue,
    );
    let typed = |target| {
        ColumnReview::of_fields(
            encoder.typed_fields(),
            &reserved,
            Style {
                target,
                spelling: settings.spelling(),
            },
        )
    };
    match format {
        Format::Avro(_) => typed(Target::Avro),
        Format::Parquet(_) => typed(Target::Parquet),
        Format::Csv {
            flattened: true, ..
        }
        | Format::Json {
            flattened: true, ..
        } => {
            let left_out = plan
                .layout
                .partitioner
                .as_ref()
                .map(Partitioner::dropped_fields)
                .unwrap_or_default();
            let kept = schema
                .names()
                .filter(|name| left_out.iter().all(|other| other != name));
            ColumnReview::of_names(kept.collect(), &reserved)
        }
        Format::Csv { .. } | Format::Json { .. } => ColumnReview::default(),
    }
}
