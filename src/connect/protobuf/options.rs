//! The options of Confluent's ProtobufConverter that change columns.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProtobufOptions {
    /// `wrapper.for.raw.primitives`: a wrapper such as `StringValue` is its bare value, and not a
    /// struct with one field.
    pub wrapper_for_raw_primitives: bool,
    /// `int.for.enums`: an enum is its number, and not its name.
    pub int_for_enums: bool,
    /// `generate.index.for.unions`: the struct of a oneof is `NAME_0`, and not `NAME`.
    pub generate_index_for_unions: bool,
    /// `flatten.unions`: the members of a oneof are ordinary fields.
    pub flatten_unions: bool,
}

impl Default for ProtobufOptions {
    fn default() -> Self {
        Self {
            wrapper_for_raw_primitives: true,
            int_for_enums: false,
            generate_index_for_unions: true,
            flatten_unions: false,
        }
    }
}
