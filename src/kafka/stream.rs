//! The records of a topic that go under one name, and the plans for each of their schemas.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use tracing::info;

use super::inference::Inferred;
use super::kafka_columns;
use super::planner::{Planner, Registered};
use super::rows::RowMaker;
use super::settings::Compatibility;
use super::shaper::{Role, Shaper, ShaperSpec};
use super::time_columns::TimeColumns;
use crate::connect::Schema;
use crate::connect::avro::WriterSchema;
use crate::error::Result;
use crate::pipeline::{Lineage, PlanId};
use crate::sync::lock;
use crate::telemetry::counted;

/// Past this many schemas, those with no open file are forgotten.
const MAX_IDLE_SCHEMAS: usize = 32;

/// A schema, and the text of the writer's Avro schema where the files have that.
type VersionKey = (Arc<Schema>, Option<String>);

pub struct Stream {
    pub planner: Planner,
    /// For values that have no schema.
    pub rows: RowMaker,
    /// Set if keys are stored, and have a schema.
    pub key_schema: Option<Arc<Schema>>,
    plain: Mutex<Arc<Version>>,
    typed: Mutex<HashMap<VersionKey, Arc<Version>>>,
    tombstones: Mutex<Option<Arc<Version>>>,
}

/// The files for one schema.
pub struct Version {
    pub registered: Registered,
    pub rows: Rows,
    /// The key file and then the header file, where there are such.
    pub companions: Arc<[Companion]>,
}

pub enum Rows {
    Plain {
        /// `None` if the format, or `avro_schema`, needs no inference.
        inferred: Option<Inferred>,
        times: TimeColumns,
    },
    Typed {
        schema: Arc<Schema>,
        shaper: Shaper,
    },
}

pub struct Companion {
    pub registered: Registered,
    pub shaper: Shaper,
    pub is_key: bool,
}

impl Version {
    /// A stream's first version is made before any record, and would give a table the wrong
    /// columns.
    #[inline]
    pub fn lacks_table(&self) -> bool {
        let plan = &self.registered.plan;
        plan.settings.table.is_some() && plan.table.is_none()
    }

    /// Whether a value that its columns take with no conversion needs no wider schema.
    pub fn is_settled(&self) -> bool {
        let table = self.registered.plan.table.as_ref();
        !self.lacks_table()
            && table.is_none_or(|table| table.binding.converted_fields().is_empty())
            && self.inferred().is_some_and(Inferred::is_settled)
    }

    pub fn inferred(&self) -> Option<&Inferred> {
        match &self.rows {
            Rows::Plain { inferred, .. } => inferred.as_ref(),
            Rows::Typed { .. } => None,
        }
    }
}

impl Stream {
    pub fn new(planner: Planner, rows: RowMaker, key_schema: Option<Arc<Schema>>) -> Result<Self> {
        let (inferred, times) = (planner.start_inference(&rows), TimeColumns::default());
        let plain = Version {
            registered: planner.plain(&rows, inferred.as_ref(), &times, false)?,
            rows: Rows::Plain { inferred, times },
            companions: companions(&planner, key_schema.as_ref(), None)?.into(),
        };
        Ok(Self {
            planner,
            rows,
            key_schema,
            plain: Mutex::new(Arc::new(plain)),
            typed: Mutex::default(),
            tombstones: Mutex::default(),
        })
    }

    /// The latest version for values that have no schema.
    pub fn plain(&self) -> Arc<Version> {
        lock(&self.plain).clone()
    }

    /// Has `widen` work on the latest inferred schema, and returns a version that has the result.
    pub fn widen(
        &self,
        widen: impl FnOnce(&mut Inferred, &mut TimeColumns),
    ) -> Result<Arc<Version>> {
        let mut current = lock(&self.plain);
        let Rows::Plain {
            inferred: before,
            times: earlier,
        } = &current.rows
        else {
            return Ok(current.clone());
        };
        let (mut inferred, mut times) = (before.clone(), earlier.clone());
        if let Some(after) = &mut inferred {
            widen(after, &mut times);
        }
        let outline = |inferred: &Inferred| (inferred.is_full(), inferred.properties());
        let is_same =
            inferred.as_ref().map(outline) == before.as_ref().map(outline) && times == *earlier;
        let (registered, companions) = if is_same && !current.lacks_table() {
            (current.registered.clone(), current.companions.clone())
        } else {
            if let Some(after) = &inferred {
                self.log_schema(after.properties().len());
            }
            let registered = self
                .planner
                .plain(&self.rows, inferred.as_ref(), &times, true)?;
            (
                registered,
                companions(&self.planner, self.key_schema.as_ref(), None)?.into(),
            )
        };
        *current = Arc::new(Version {
            registered,
            rows: Rows::Plain { inferred, times },
            companions,
        });
        Ok(current.clone())
    }

    pub fn typed(
        &self,
        schema: &Arc<Schema>,
        writer: Option<&Arc<WriterSchema>>,
    ) -> Result<Arc<Version>> {
        let (planner, values) = (&self.planner, &self.planner.config.values);
        let files = &planner.config.files.values;
        let writer = writer.filter(|_| matches!(files.format, crate::config::Format::Avro(_)));
        let key = (
            schema.clone(),
            writer.and_then(|writer| writer.to_text(values.style.dialect)),
        );
        let mut known = lock(&self.typed);
        if let Some(version) = known.get(&key) {
            return Ok(version.clone());
        }
        if known.len() >= MAX_IDLE_SCHEMAS {
            known.retain(|_, version| {
                Arc::strong_count(version) > 1 || version.registered.has_files()
            });
        }
        let add_columns = |fields: &mut _| {
            kafka_columns::add_fields(
                fields,
                self.key_schema.as_ref(),
                values.header,
                files.format.is_typed(),
            )
        };
        let plain = self.plain();
        let partitioner = plain.registered.plan.layout.partitioner.as_ref();
        let new_shaper = |converted: &[String]| {
            let role = Role::Value(values.has_kafka_columns.then_some(&add_columns));
            let spec =
                planner.shaper_spec(schema, writer, files, &planner.settings, partitioner, role);
            Shaper::new(&ShaperSpec { converted, ..spec })
        };
        let mut shaper = new_shaper(&[]);
        self.log_schema(shaper.column_names().count().max(1));
        let registered = planner.typed(
            &shaper,
            files,
            &planner.settings,
            Some(self.lineage(schema)),
        )?;
        if let Some(table) = &registered.plan.table {
            shaper = new_shaper(table.binding.converted_fields());
        }
        let version = Arc::new(Version {
            registered,
            rows: Rows::Typed {
                schema: schema.clone(),
                shaper,
            },
            companions: companions(planner, self.key_schema.as_ref(), None)?.into(),
        });
        known.insert(key, version.clone());
        Ok(version)
    }

    pub fn has_files(&self) -> bool {
        self.plain().registered.has_files()
            || lock(&self.typed)
                .values()
                .any(|version| version.registered.has_files())
    }

    pub fn typed_by_plan(&self, plan: PlanId) -> Option<Arc<Version>> {
        lock(&self.typed)
            .values()
            .find(|version| version.registered.id == plan)
            .cloned()
    }

    /// The files of written tombstones, whose rows are their keys. `None` if no keys are stored.
    pub fn tombstones(&self) -> Result<Option<Arc<Version>>> {
        let (mut known, files) = (lock(&self.tombstones), &self.planner.config.files);
        if known.is_none() && files.keys.is_some() {
            let mut all = companions(
                &self.planner,
                self.key_schema.as_ref(),
                Some(&files.tombstone_path),
            )?;
            let Companion {
                registered, shaper, ..
            } = all.remove(0);
            let schema = Arc::new(kafka_columns::key_schema(self.key_schema.as_ref()));
            *known = Some(Arc::new(Version {
                registered,
                rows: Rows::Typed { schema, shaper },
                companions: all.into(),
            }));
        }
        Ok(known.clone())
    }

    fn lineage(&self, schema: &Schema) -> Lineage {
        let version = schema.version.map(i64::from);
        let identity = (
            self.planner.stream,
            &self.planner.name,
            &self.key_schema,
            &schema.name,
        );
        Lineage {
            family: foldhash::quality::FixedState::default().hash_one(identity),
            rank: match self.planner.config.values.compatibility {
                Compatibility::None => None,
                Compatibility::Newest => version,
                Compatibility::Oldest => version.map(|version| -version),
            },
        }
    }

    fn log_schema(&self, columns: usize) {
        self.planner.plans.drop_unused();
        let columns = counted(columns as u64, "column");
        info!(
            "Topic {}: its files have a new schema, of {columns}.",
            self.planner.name
        );
    }
}

/// Each version has its own, so that each file of values has its own key file and header file.
fn companions(
    planner: &Planner,
    key: Option<&Arc<Schema>>,
    path: Option<&str>,
) -> Result<Vec<Companion>> {
    let (files, mut companions) = (&planner.config.files, Vec::new());
    for (files, is_key) in [(&files.keys, true), (&files.headers, false)] {
        let Some(files) = files else { continue };
        let (schema, role) = if is_key {
            (kafka_columns::key_schema(key), Role::Key)
        } else {
            (
                kafka_columns::headers_schema(planner.config.values.header),
                Role::Headers,
            )
        };
        let (schema, settings) = (Arc::new(schema), planner.companion_settings(path));
        let shaper = Shaper::new(&planner.shaper_spec(&schema, None, files, &settings, None, role));
        companions.push(Companion {
            registered: planner.companion(&shaper, files, &settings, is_key && path.is_some())?,
            shaper,
            is_key,
        });
    }
    Ok(companions)
}
