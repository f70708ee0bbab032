mod record;
mod schema;
