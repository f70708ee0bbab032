//! Turns .proto text and its references into descriptors, without touching the file system.

use foldhash::{HashMap, HashSet};
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::prost_reflect::FileDescriptor;
use protox::prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use protox::prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, UninterpretedOption,
};

use super::bundled;
use super::field_meta::FieldMeta;
use crate::connect::decoder::SchemaSource;
use crate::connect::outcome::Outcome;
use crate::telemetry::shortened;

/// The name of the schema's own file, which is unlike that of any import.
const ROOT: &str = "(schema)";
/// The compiler recurses once for each import in a chain.
const MAX_REFERENCES: usize = 250;
/// A name is copied into every column that it describes.
const MAX_NAME_BYTES: usize = 1000;

pub struct Compiled {
    pub file: FileDescriptor,
    pub annotations: Annotations,
}

/// What is kept of the text's options, by the full name of what they were on.
#[derive(Default)]
pub struct Annotations {
    pub metas: HashMap<String, FieldMeta>,
    /// The map entries that the text spells out as messages, as a registry may print them.
    pub written_entries: HashSet<String>,
}

pub fn compile(source: &SchemaSource) -> Outcome<Compiled> {
    if source.references.len() > MAX_REFERENCES {
        return Err(format!("it has over {MAX_REFERENCES} references"));
    }
    let mut annotations = Annotations::default();
    let mut files = HashMap::default();
    for (name, text) in &source.references {
        files.insert(name.clone(), parse(name, text, &mut annotations)?);
    }
    files.insert(
        ROOT.to_owned(),
        parse(ROOT, &source.text, &mut annotations)?,
    );
    let mut compiler = protox::Compiler::with_file_resolver(Resolver(files));
    compiler.open_file(ROOT).map_err(invalid)?;
    let file = compiler.descriptor_pool().get_file_by_name(ROOT);
    let file = file.ok_or("it is not valid Protobuf")?;
    Ok(Compiled { file, annotations })
}

struct Resolver(HashMap<String, File>);

impl FileResolver for Resolver {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        if let Some(file) = self.0.get(name) {
            return Ok(file.clone());
        }
        match bundled::text_of(name) {
            Some(text) => File::from_source(name, &text),
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}

/// The debug form is the one with the file and the line.
fn invalid(error: protox::Error) -> String {
    let cause = shortened(&format!("{error:?}"), 300);
    format!("it is not valid Protobuf: {cause}")
}

/// Keeps only what describes messages. The registry takes options whose definitions were never
/// imported, which the compiler would refuse, and the compiler reads options by unbounded
/// recursion.
fn parse(name: &str, text: &str, kept: &mut Annotations) -> Outcome<File> {
    let parsed = File::from_source(name, text).map_err(invalid)?;
    let mut file = parsed.file_descriptor_proto().clone();
    file.options = None;
    file.source_code_info = None;
    file.service.clear();
    file.extension.clear();
    let package = full_name("", file.package())?;
    for enumeration in &mut file.enum_type {
        strip_enum(enumeration, &package)?;
    }
    for message in &mut file.message_type {
        strip_message(message, &package, kept)?;
    }
    Ok(File::from_file_descriptor_proto(file))
}

/// The parser has already limited how deep messages nest.
fn strip_message(
    message: &mut DescriptorProto,
    scope: &str,
    kept: &mut Annotations,
) -> Outcome<()> {
    let scope = full_name(scope, message.name())?;
    let can_be_entry = has_key_and_value(message);
    if let Some(options) = &mut message.options {
        if can_be_entry && options.uninterpreted_option.iter().any(marks_map_entry) {
            options.map_entry = Some(true);
            kept.written_entries.insert(scope.clone());
        }
        options.uninterpreted_option.clear();
    }
    message.extension.clear();
    message.extension_range.clear();
    for oneof in &mut message.oneof_decl {
        full_name(&scope, oneof.name())?;
        oneof.options = None;
    }
    for field in &mut message.field {
        let name = full_name(&scope, field.name())?;
        // The compiler would refuse `a_b` beside `aB`, which proto2 allows.
        field.json_name = field.name.clone();
        if let Some(options) = field.options.take() {
            kept.metas
                .insert(name, FieldMeta::read(&options.uninterpreted_option));
        }
    }
    for enumeration in &mut message.enum_type {
        strip_enum(enumeration, &scope)?;
    }
    let mut nested = message.nested_type.iter_mut();
    nested.try_for_each(|nested| strip_message(nested, &scope, kept))
}

fn marks_map_entry(option: &UninterpretedOption) -> bool {
    option.identifier_value() == "true"
        && matches!(&option.name[..], [name] if name.name_part == "map_entry" && !name.is_extension)
}

fn has_key_and_value(message: &DescriptorProto) -> bool {
    let [key, value] = &message.field[..] else {
        return false;
    };
    (key.name(), key.number(), value.name(), value.number()) == ("key", 1, "value", 2)
        && [key, value]
            .iter()
            .all(|field| field.label() != Label::Repeated)
        && key.type_name.is_none()
        && !matches!(key.r#type(), Type::Float | Type::Double)
        && message.oneof_decl.is_empty()
}

fn strip_enum(enumeration: &mut EnumDescriptorProto, scope: &str) -> Outcome<()> {
    let options = enumeration.options.insert(Default::default());
    options.allow_alias = Some(true);
    for value in &mut enumeration.value {
        full_name(scope, value.name())?;
        value.options = None;
    }
    Ok(())
}

fn full_name(scope: &str, name: &str) -> Outcome<String> {
    if scope.len() + name.len() > MAX_NAME_BYTES {
        return Err(format!("it has a name of over {MAX_NAME_BYTES} bytes"));
    }
    Ok(match scope {
        "" => name.to_owned(),
        _ => format!("{scope}.{name}"),
    })
}
