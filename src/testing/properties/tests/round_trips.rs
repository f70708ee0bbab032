//! Random schemas and values, through files with many blocks, pages and row groups.

use serde_json::Value;

use super::generator::Generator;
use crate::config::{AvroCodec, ParquetCodec, ParquetOptions, StreamSettings};
use crate::testing::properties::file::Stream;
use crate::testing::properties::schemas::round_trip;

const CASES: u64 = 120;
const FITTING: usize = 20;

#[test]
fn every_value_survives_or_has_a_change_entry_and_the_formats_agree() {
    let (mut wild_rows, mut changed_rows) = (0, 0);
    for seed in 0..CASES {
        let mut generator = Generator::new(seed);
        let (schema, declares) = generator.stream_schema();
        let wildness = std::iter::repeat_n(0.0, FITTING)
            .chain(std::iter::repeat_n(0.3, 20 + seed as usize % 2));
        let records: Vec<Value> = wildness
            .map(|wild| generator.value(&declares, wild))
            .collect();
        let stream = Stream {
            name: generator.pick(&["users", "1.2", "", "顧客", "record"]),
            schema: &schema,
            settings: &StreamSettings {
                rescue_column: true,
                preserve_names: seed % 3 == 0,
                ..StreamSettings::default()
            },
            records: &records,
            rows_per_block: generator.pick(&[1, 3, 9, 100]),
            blocks_per_group: generator.pick(&[5, 100]),
        };
        let options = ParquetOptions {
            codec: generator.pick(&[ParquetCodec::Uncompressed, ParquetCodec::Snappy]),
            row_group_size: generator.pick(&[8 << 10, 1 << 20]),
            page_size: generator.pick(&[8, 100, 1 << 20]),
            dictionary_size: generator.pick(&[None, Some(16), Some(200), Some(1 << 20)]),
        };
        let codec = generator.pick(&[AvroCodec::None, AvroCodec::Deflate(1)]);
        // Shown only on a failure.
        println!("seed {seed}: {schema}");
        let unchanged = round_trip(&stream, codec, options).unwrap();
        for (place, record) in records[..FITTING].iter().enumerate() {
            assert!(
                unchanged.contains(&place),
                "{record} fits its schema, and was changed"
            );
        }
        wild_rows += records.len() - FITTING;
        changed_rows += records.len() - unchanged.len();
    }
    assert!(
        changed_rows > wild_rows / 4,
        "only {changed_rows} of {wild_rows} rows tested a change"
    );
}
