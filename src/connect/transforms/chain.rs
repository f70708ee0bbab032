//! Builds the chain of transforms from its settings, and runs records through it.

use std::collections::BTreeMap;

use super::cast::Cast;
use super::edit::{Edit, Metadata};
use super::extract_field::ExtractField;
use super::flatten::Flatten;
use super::hoist_field::HoistField;
use super::insert_field::InsertField;
use super::mask_field::MaskField;
use super::memo::{Memo, StepMemo};
use super::new_record_state::NewRecordState;
use super::options::Options;
use super::predicate::Predicate;
use super::regex_router::RegexRouter;
use super::replace_field::ReplaceField;
use super::timestamp_converter::TimestampConverter;
use crate::connect::outcome::Outcome;
use crate::connect::record::{Data, SinkRecord};

const PACKAGE: &str = "org.apache.kafka.connect.transforms.";

#[derive(Default)]
pub struct Transforms(Vec<Step>);

struct Step {
    alias: String,
    class: String,
    /// The step applies if the predicate's answer equals the flag.
    condition: Option<(Predicate, bool)>,
    action: Action,
}

enum Action {
    Key(Box<dyn Edit>),
    Value(Box<dyn Edit>),
    Route(RegexRouter),
    Filter,
    Unwrap(NewRecordState),
}

impl Transforms {
    /// `settings` are `transforms`, `predicates` and all under them. An error is a whole sentence.
    pub fn new(
        mut settings: BTreeMap<String, String>,
        warnings: &mut Vec<String>,
    ) -> Outcome<Self> {
        let options = &mut Options {
            prefix: String::new(),
            settings: &mut settings,
            warnings,
        };
        let (aliases, predicate_aliases) = (
            aliases(options, "transforms")?,
            aliases(options, "predicates")?,
        );
        let mut listed = Vec::new();
        let mut predicates = BTreeMap::new();
        for alias in predicate_aliases {
            options.prefix = format!("predicates.{alias}.");
            listed.push(options.prefix.clone());
            predicates.insert(alias, Predicate::new(options)?);
        }
        let mut steps = Vec::new();
        for alias in aliases {
            options.prefix = format!("transforms.{alias}.");
            listed.push(options.prefix.clone());
            steps.push(Step::new(alias, options, &predicates)?);
        }
        warnings.extend(settings.keys().map(|name| unused(name, &listed)));
        Ok(Self(steps))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn uses_keys(&self) -> bool {
        self.0
            .iter()
            .any(|step| matches!(step.action, Action::Key(_)))
    }

    pub fn uses_headers(&self) -> bool {
        self.0.iter().any(|step| {
            matches!(step.condition, Some((Predicate::HasHeaderKey(_), _)))
                || matches!(&step.action, Action::Unwrap(unwrap) if unwrap.adds_headers())
        })
    }

    /// Whether a record's topic can change.
    pub fn routes(&self) -> bool {
        self.0.iter().any(|step| match &step.action {
            Action::Route(_) => true,
            Action::Unwrap(unwrap) => unwrap.routes(),
            _ => false,
        })
    }

    /// The name that the routers give to a record of `topic` that has a value and no header.
    pub fn route_of(&self, topic: &str) -> String {
        let (mut record, mut memo) = (
            SinkRecord {
                topic: topic.into(),
                ..SinkRecord::default()
            },
            Memo::default(),
        );
        record.value.value = crate::connect::value::Value::Struct(Vec::new());
        for (step, memo) in self.0.iter().zip(memo.steps(self.0.len())) {
            if matches!(step.action, Action::Route(_)) {
                // A router does not fail.
                _ = step.apply(&mut record, memo);
            }
        }
        record.topic.into_owned()
    }

    pub fn changes_values(&self) -> bool {
        self.0
            .iter()
            .any(|step| matches!(step.action, Action::Value(_) | Action::Unwrap(_)))
    }

    /// The alias and the class of each step.
    pub fn describe(&self) -> Vec<String> {
        self.0
            .iter()
            .map(|step| format!("{} ({})", step.alias, step.class))
            .collect()
    }

    /// `None` if the record is dropped. An error means a bad record, and quotes none of its values.
    pub fn apply<'a>(
        &'a self,
        mut record: SinkRecord<'a>,
        memo: &mut Memo,
    ) -> Outcome<Option<SinkRecord<'a>>> {
        for (step, memo) in self.0.iter().zip(memo.steps(self.0.len())) {
            let is_kept = step
                .apply(&mut record, memo)
                .map_err(|problem| format!("the transform {} {problem}", step.alias))?;
            if !is_kept {
                return Ok(None);
            }
        }
        Ok(Some(record))
    }
}

fn aliases(options: &mut Options, list: &str) -> Outcome<Vec<String>> {
    let aliases = options.list(list);
    match (1..aliases.len()).find(|&place| aliases[..place].contains(&aliases[place])) {
        Some(place) => {
            let problem = format!("lists {} twice. Give each its own alias", aliases[place]);
            Err(options.says(list, &problem))
        }
        None => Ok(aliases),
    }
}

fn unused(name: &str, listed_prefixes: &[String]) -> String {
    if listed_prefixes
        .iter()
        .any(|prefix| name.starts_with(prefix))
    {
        return format!("The setting {name} is unknown, and is ignored. Check its spelling.");
    }
    let list = name.split('.').next().unwrap_or(name);
    format!(
        "The setting {name} is ignored, since {list} does not list its alias. Add the alias there, \
         or remove the setting."
    )
}

impl Step {
    fn new(
        alias: String,
        options: &mut Options,
        predicates: &BTreeMap<String, Predicate>,
    ) -> Outcome<Self> {
        let class = options.required("type", "the transform's class")?;
        let action = Action::new(&class, options)?;
        // No null is ever replaced, and there is one version of each class.
        if options.flag("replace.null.with.default")? == Some(true) {
            options.warn(
                "replace.null.with.default",
                "is ignored: a null stays null. Remove it",
            );
        }
        options.text("plugin.version");
        let is_negated = options.flag("negate")? == Some(true);
        let condition = match options.non_empty("predicate") {
            Some(name) => {
                let predicate = predicates.get(&name).ok_or_else(|| {
                    let problem =
                        format!("is {name}, which predicates does not list. Add it there");
                    options.says("predicate", &problem)
                })?;
                Some((predicate.clone(), !is_negated))
            }
            None if is_negated => {
                return Err(options.missing("predicate", "the predicate to negate"));
            }
            None => None,
        };
        if condition.is_none() && matches!(action, Action::Filter) {
            options.warn(
                "predicate",
                "is missing, so this Filter drops every record. Set it to keep some",
            );
        }
        Ok(Self {
            alias,
            class,
            condition,
            action,
        })
    }

    /// Returns whether the record is kept.
    fn apply<'a>(&'a self, record: &mut SinkRecord<'a>, memo: &mut StepMemo) -> Outcome<bool> {
        if let Some((predicate, wanted)) = &self.condition
            && predicate.holds(record) != *wanted
        {
            return Ok(true);
        }
        let metadata = Metadata {
            topic: &record.topic,
            partition: record.partition,
            offset: record.offset,
            timestamp: record.timestamp,
        };
        match &self.action {
            Action::Key(edit) => apply_edit(&**edit, &mut record.key, &metadata, memo)
                .map_err(|problem| format!("{problem}, in the key"))?,
            Action::Value(edit) => apply_edit(&**edit, &mut record.value, &metadata, memo)?,
            Action::Route(router) => {
                if let Some(topic) = memo.topic(&record.topic, || router.route(&record.topic)) {
                    record.topic = topic.into();
                }
            }
            Action::Filter => return Ok(false),
            Action::Unwrap(unwrap) => return unwrap.apply(record, memo),
        }
        Ok(true)
    }
}

fn apply_edit<'a>(
    edit: &'a dyn Edit,
    data: &mut Data<'a>,
    metadata: &Metadata<'_, 'a>,
    memo: &mut StepMemo,
) -> Outcome<()> {
    if data.value.is_null() && !edit.takes_null() {
        return Ok(());
    }
    let Data { schema, value } = std::mem::take(data);
    if let Some(input) = &schema {
        data.schema = Some(memo.schema(input, "", || edit.schema(input))?);
    }
    data.value = edit.value(schema.as_deref(), value, metadata)?;
    Ok(())
}

impl Action {
    fn new(class: &str, options: &mut Options) -> Outcome<Self> {
        let name = class.strip_prefix(PACKAGE).unwrap_or(class);
        let (name, wrap): (_, fn(_) -> _) = match name.split_once('$') {
            Some((name, "Key")) => (name, Self::Key),
            Some((name, "Value")) => (name, Self::Value),
            _ => {
                return match name {
                    "RegexRouter" => RegexRouter::new(options).map(Self::Route),
                    "Filter" => Ok(Self::Filter),
                    "io.debezium.transforms.ExtractNewRecordState" | "ExtractNewRecordState" => {
                        NewRecordState::new(options).map(Self::Unwrap)
                    }
                    _ => Err(unsupported(class, options)),
                };
            }
        };
        let edit: Box<dyn Edit> = match name {
            "Cast" => Box::new(Cast::new(options)?),
            "ExtractField" => Box::new(ExtractField::new(options)?),
            "Flatten" => Box::new(Flatten::new(options)),
            "HoistField" => Box::new(HoistField::new(options)?),
            "InsertField" => Box::new(InsertField::new(options)?),
            "MaskField" => Box::new(MaskField::new(options)?),
            "ReplaceField" => Box::new(ReplaceField::new(options)?),
            "TimestampConverter" => Box::new(TimestampConverter::new(options)?),
            _ => return Err(unsupported(class, options)),
        };
        Ok(wrap(edit))
    }
}

fn unsupported(class: &str, options: &Options) -> String {
    let problem = format!(
        "is {class}, which is not a supported transform. Use Kafka's Cast, ExtractField, Flatten, \
         HoistField, InsertField, MaskField, ReplaceField or TimestampConverter, each with $Key or \
         $Value, its Filter or RegexRouter, or Debezium's ExtractNewRecordState"
    );
    options.says("type", &problem)
}
