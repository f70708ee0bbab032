//! Makes the pipeline's plans for one topic.

use std::sync::{Arc, Mutex};

use foldhash::HashSet;
use serde_json::{Value, json};
use tracing::warn;

use super::inference::Inferred;
use super::settings::ConsumeConfig;
use crate::config::{Format, StreamSettings};
use crate::error::{Error, Result};
use crate::json::Document;
use crate::layout::KeyInputs;
use crate::pipeline::warnings::StreamReview;
use crate::pipeline::{Plan, PlanId, PlanSpec, Plans, StreamId};
use crate::schema::StreamSchema;
use crate::store::ObjectMetadata;
use crate::sync::lock;
use crate::value::Conventions;

/// A plan that stays in the registry while this is held.
#[derive(Clone)]
pub struct Registered {
    pub id: PlanId,
    pub plan: Arc<Plan>,
}

pub struct Planner {
    pub name: Arc<str>,
    pub stream: StreamId,
    pub config: Arc<ConsumeConfig>,
    pub settings: Arc<StreamSettings>,
    pub plans: Arc<Plans>,
    pub fixed_columns: Vec<(&'static str, Value)>,
    pub warned: Mutex<HashSet<String>>,
}

impl Planner {
    pub fn keys<'a>(&'a self, settings: &'a StreamSettings, extension: &'a str) -> KeyInputs<'a> {
        KeyInputs {
            namespace: None,
            name: &self.name,
            sync_id: 0,
            topic: Some(&self.name),
            ..KeyInputs::sample(&self.config.output.bucket_path, settings, extension, None)
        }
    }

    pub fn spec<'a>(
        &self,
        format: &'a Format,
        settings: &Arc<StreamSettings>,
        keys: KeyInputs<'a>,
    ) -> PlanSpec<'a> {
        PlanSpec {
            stream: self.stream,
            display_name: self.name.to_string(),
            format,
            keys,
            settings: settings.clone(),
            schema: None,
            has_file_path: false,
            conventions: Conventions {
                quotes_non_finite: true,
                encodes_bytes: self.config.values.has_bytes(),
            },
            // No Airbyte stream has this hash, so no overwrite takes these files for its own.
            metadata: ObjectMetadata {
                stream: Some(ObjectMetadata::stream_hash(Some("\0kafka"), &self.name)),
                ..ObjectMetadata::default()
            },
        }
    }

    pub fn register(&self, spec: &PlanSpec, is_reviewed: bool) -> Result<Registered> {
        let (plan, encoder) = Plan::new(&self.config.output, spec)?;
        if is_reviewed {
            let schema = spec.schema.map(|schema| StreamSchema::read(schema, None));
            let mut review = StreamReview::default();
            review.add_schema(
                &plan,
                &self.config.output,
                &schema.unwrap_or_default(),
                &*encoder,
            );
            self.warn_once(review.into_warnings());
        }
        let plan = Arc::new(plan);
        Ok(Registered {
            id: self.plans.register(plan.clone(), encoder),
            plan,
        })
    }

    pub fn plan(&self, inferred: Option<&Inferred>, is_reviewed: bool) -> Result<Registered> {
        let mut settings = self.settings.clone();
        let mut properties = inferred.map(Inferred::properties).unwrap_or_default();
        for (name, schema) in &self.fixed_columns {
            properties.shift_remove(*name);
            properties.insert((*name).to_owned(), schema.clone());
        }
        if inferred.is_some_and(Inferred::is_full) {
            Arc::make_mut(&mut settings).rescue_column = true;
            self.warn_once(vec![format!(
                "Topic {}: its records keep bringing new top-level fields, so those that have no \
                 column yet are stored as JSON text in _airbyte_rescued.",
                self.name
            )]);
        }
        let schema =
            Document::parse(json!({"type": "object", "properties": properties}).to_string());
        let schema = schema
            .map_err(|error| Error::system(format!("The inferred schema is not JSON: {error}.")))?;
        let format = &self.config.output.format;
        let extension = format.extension();
        let spec = PlanSpec {
            schema: Some(schema.root()),
            ..self.spec(format, &settings, self.keys(&settings, &extension))
        };
        self.register(&spec, is_reviewed)
    }

    /// Each new schema would repeat the warnings of the last.
    pub fn warn_once(&self, warnings: Vec<String>) {
        let mut warned = lock(&self.warned);
        for warning in warnings {
            if !warned.contains(&warning) {
                warn!("{warning}");
                warned.insert(warning);
            }
        }
    }
}
