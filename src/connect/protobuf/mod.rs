//! Decodes the registry's Protobuf messages.
