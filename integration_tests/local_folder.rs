use std::path::Path;

use crate::connector::Connector;
use crate::server::{files_under, ids_in};

#[test]
fn the_readme_example_writes_two_streams_under_out() {
    let connector = Connector::new();
    let [config, catalog, messages] =
        ["local.json", "catalog.json", "messages.jsonl"].map(|name| {
            Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("examples")
                .join(name)
        });
    let outcome = connector
        .write_from(&config, &catalog, &messages)
        .succeeded();

    assert_eq!(
        outcome
            .states()
            .iter()
            .map(|(_, records)| records)
            .sum::<f64>(),
        9.0
    );
    for (stream, ids) in [("customers", 1..=3), ("orders", 1001..=1006)] {
        let folder = connector.path("out/lake/raw/shop").join(stream);
        let files = files_under(&folder);
        assert_eq!(files.len(), 1, "{files:?}");
        assert_eq!(ids_in(&folder.join(&files[0])), Vec::from_iter(ids));
    }
}
