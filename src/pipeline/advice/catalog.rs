//! Warnings about what the config makes of a catalog's streams.

use indexmap::IndexMap;

use super::columns::ColumnReview;
use crate::config::{Config, Extractor, Format, MB, StreamSettings};
use crate::error::Result;
use crate::format::{self, NewEncoder};
use crate::layout::{KeyInputs, KeyNames, Partitioner};
use crate::schema::{Declaration, StreamSchema, Style, Target};
use crate::telemetry::listed;

/// Reading a schema takes several times what its encoder keeps, and so does writing a block.
const MEMORY_PER_ENCODER_BYTE: u64 = 4;

/// Takes each stream while its schema is at hand.
#[derive(Default)]
pub struct CatalogReview {
    warnings: Vec<String>,
    pub undeclared_variables: Vec<String>,
    /// The streams that have each path and file name pattern.
    by_keys: IndexMap<(String, String), Vec<Neighbour>>,
}

struct Neighbour {
    stream: String,
    uncleaned_path: String,
    preserves_names: bool,
}

fn naming_remedy(preserves_names: bool) -> &'static str {
    if preserves_names {
        "preserve_names keeps only letters and digits, so give the stream a path of its own in stream_overrides."
    } else {
        "Set preserve_names to keep the letters of every script, or give the stream a path of its own in stream_overrides."
    }
}

impl CatalogReview {
    pub fn add_keys(&mut self, stream: &str, inputs: &KeyInputs) -> Result<()> {
        let KeyNames {
            path,
            uncleaned_path,
            spellings,
        } = KeyNames::new(inputs)?;
        let (pattern, preserves_names) = (
            &inputs.settings.file_name_pattern,
            inputs.settings.preserve_names,
        );
        let remedy = naming_remedy(preserves_names);
        let is_blank = |(name, spelled): &&(String, String)| {
            name != spelled && !spelled.contains(char::is_alphanumeric)
        };
        let is_hidden_by_cleaning = |(segment, uncleaned): &(&str, &str)| {
            segment.starts_with('_') && !uncleaned.starts_with('_')
        };
        let key = format!("{path}{pattern}");
        if let Some((name, spelled)) = spellings.iter().find(is_blank) {
            self.warnings.push(format!(
                "Stream {stream}: in keys, the name {name} becomes {spelled}, which has no letter or digit. {remedy}"
            ));
        } else if let Some((segment, uncleaned)) = path
            .split('/')
            .zip(uncleaned_path.split('/'))
            .find(is_hidden_by_cleaning)
        {
            self.warnings.push(format!(
                "Stream {stream}: in keys, {uncleaned} becomes {segment}, and Athena, Spark and others skip what starts with _. {remedy}"
            ));
        } else if key
            .rsplit('/')
            .next()
            .is_some_and(|file_name| file_name.starts_with(['_', '.']))
        {
            self.warnings.push(format!(
                "Stream {stream}: its keys are like {key}, and Athena, Spark and others skip a file whose name starts with _ or a dot. \
                 Change s3_path_format or file_name_pattern."
            ));
        }
        let neighbour = Neighbour {
            stream: stream.to_owned(),
            uncleaned_path,
            preserves_names,
        };
        self.by_keys
            .entry((path, pattern.clone()))
            .or_default()
            .push(neighbour);
        Ok(())
    }

    pub fn add_schema(
        &mut self,
        stream: &str,
        settings: &StreamSettings,
        partitioner: Option<&Partitioner>,
        format: &Format,
        schema: &StreamSchema,
    ) {
        let time_field = settings.timestamp_field.as_deref().filter(|_| {
            settings.extractor == Extractor::RecordField
                && partitioner.is_some_and(Partitioner::uses_time)
        });
        let fields = partitioner
            .into_iter()
            .flat_map(Partitioner::fields)
            .map(|name| (name, format!("${{FIELD:{name}}}")));
        for (name, variable) in
            fields.chain(time_field.map(|name| (name, format!("the timestamp_field {name}"))))
        {
            self.check_declared(stream, name, &variable, schema);
        }
        if schema.is_cut && format.is_typed() && settings.avro_schema.is_none() {
            self.warnings.push(format!(
                "Stream {stream}: the $refs of its schema unfold into too many columns, so the later ones are stored as JSON text. \
                 To choose the columns yourself, give the stream an avro_schema in stream_overrides."
            ));
        }
        if matches!(
            format,
            Format::Csv {
                flattened: true,
                ..
            } | Format::Json {
                flattened: true,
                ..
            }
        ) {
            let reserved = format::reserved(
                settings.metadata_columns,
                settings.rescue_column && format.drops_undeclared_fields(),
            );
            self.warnings.extend(
                ColumnReview::of_names(schema.names().collect(), &reserved).warnings(stream),
            );
        }
    }

    fn check_declared(&mut self, stream: &str, name: &str, variable: &str, schema: &StreamSchema) {
        let steps: Vec<String> = name.split('.').map(str::to_owned).collect();
        let is_missing_whole =
            matches!(schema.find(&[name.to_owned()]), Declaration::Missing { .. });
        if is_missing_whole && let Declaration::Missing { similar } = schema.find(&steps) {
            let hint = similar
                .map(|similar| format!(" Did you mean {similar}?"))
                .unwrap_or_default();
            self.undeclared_variables.push(format!(
                "Stream {stream} does not declare the field of {variable}, so its records will probably go to the default \
                 partition.{hint} Correct the name, or give the stream a path of its own in stream_overrides."
            ));
        }
    }

    pub fn add_encoder(
        &mut self,
        stream: &str,
        settings: &StreamSettings,
        config: &Config,
        encoder: &NewEncoder,
    ) {
        let target = if matches!(config.format, Format::Avro(_)) {
            Target::Avro
        } else {
            Target::Parquet
        };
        let style = Style {
            target,
            spelling: settings.spelling(),
        };
        let reserved = format::reserved(settings.metadata_columns, settings.rescue_column);
        self.warnings.extend(
            ColumnReview::of_fields(encoder.loaded.typed_fields(), &reserved, style)
                .warnings(stream),
        );
        let needed = encoder.sizes.encoder_memory as u64 * MEMORY_PER_ENCODER_BYTE;
        if needed > config.memory_limit {
            self.warnings.push(format!(
                "Stream {stream} has so many columns that the sync may pass its memory limit. Raise memory_limit_mb to {} or more.",
                needed.div_ceil(MB)
            ));
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings.clone();
        for ((path, _), streams) in self.by_keys.iter().filter(|(_, streams)| streams.len() > 1) {
            let names = listed(streams.iter().map(|neighbour| &neighbour.stream));
            let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
            let remedy = if streams
                .iter()
                .all(|neighbour| neighbour.uncleaned_path == streams[0].uncleaned_path)
            {
                "Put ${NAMESPACE} and ${STREAM_NAME} in s3_path_format.".to_owned()
            } else {
                format!(
                    "Their names are cleaned to the same text. {}",
                    naming_remedy(streams[0].preserves_names)
                )
            };
            warnings.push(format!(
                "The streams {names} share the folder {folder}/, with nothing in a key to tell their files apart, \
                 so a table over that folder mixes their rows. {remedy}"
            ));
        }
        warnings
    }
}
