//! Each fuzz target's check, on its seeds and on small edits of them.

use std::panic::RefUnwindSafe;

use fastrand::Rng;

use crate::json::Document;
use crate::testing::properties::{codecs, dates, one_pass, scanner, schemas, templates};

fn run(check: impl Fn(&[u8]) + RefUnwindSafe, seeds: &str, edits: usize) {
    let seeds: Vec<&[u8]> = seeds.lines().map(str::as_bytes).collect();
    let mut random = Rng::with_seed(1);
    let edited = std::iter::repeat_with(|| edit(&seeds, &mut random)).take(edits);
    for input in seeds.iter().map(|seed| seed.to_vec()).chain(edited) {
        assert!(
            std::panic::catch_unwind(|| check(&input)).is_ok(),
            "on {}",
            String::from_utf8_lossy(&input)
        );
    }
}

/// Returns a seed in which a few bytes are replaced by a few bytes of another seed.
fn edit(seeds: &[&[u8]], random: &mut Rng) -> Vec<u8> {
    let mut cut = || {
        let seed = seeds[random.usize(..seeds.len())];
        let start = random.usize(..seed.len());
        (seed, start..seed.len().min(start + random.usize(..4)))
    };
    let ((seed, old), (other, new)) = (cut(), cut());
    [&seed[..old.start], &other[new], &seed[old.end..]].concat()
}

#[test]
fn the_scanner_agrees_with_serde_json() {
    run(scanner::check, include_str!("../seeds/scanner.txt"), 10_000);
}

/// The check lets the checker give up, so it would pass if it always did.
#[test]
fn the_compact_objects_among_the_seeds_are_taken_unscanned() {
    let seeds = include_str!("../seeds/scanner.txt").lines();
    let taken: Vec<_> = seeds.map(scanner::check_compact).collect();
    assert_eq!(taken, [true, false, false, false, false, true]);
}

#[test]
fn one_pass_agrees_with_the_coercer_and_reads_the_seeds() {
    let seeds = include_str!("../seeds/one_pass.txt");
    for seed in seeds.lines() {
        assert!(one_pass::check(seed.as_bytes()).is_some(), "{seed}");
        let (schema, record) = seed.split_once('\t').unwrap();
        let fields = one_pass::fields_of(Document::parse(schema.into()).unwrap().root()).unwrap();
        let check = |input: &[u8]| _ = one_pass::compare(&fields, &String::from_utf8_lossy(input));
        run(check, &format!("{record}\n{{ -0.e1,NaN:\t\"\\]}}"), 4000);
    }
}

#[test]
fn stripes_agree_with_rows() {
    for seed in include_str!("../seeds/one_pass.txt").lines() {
        let (schema, record) = seed.split_once('\t').unwrap();
        let check = |edited: &[u8]| _ = one_pass::check(&[schema.as_bytes(), edited].join(&b'\t'));
        run(check, &format!("{record}\n{{ -0.e1,NaN:\t\"\\]}}"), 400);
    }
}

#[test]
fn compressed_text_reads_back() {
    run(codecs::check, include_str!("../seeds/codecs.txt"), 300);
}

#[test]
fn dates_agree_with_jiff() {
    run(dates::check, include_str!("../seeds/dates.txt"), 20_000);
}

#[test]
fn a_key_that_is_made_is_matched() {
    run(
        templates::check,
        include_str!("../seeds/templates.txt"),
        500,
    );
}

#[test]
fn any_schema_gives_files_that_read_back() {
    run(schemas::check, include_str!("../seeds/schemas.txt"), 600);
}

/// The check lets a supplied schema or a record be refused, so it would pass if all of them were.
#[test]
fn the_supplied_schemas_among_the_seeds_are_accepted_and_store_their_records() {
    let unchanged: Vec<Vec<usize>> = include_str!("../seeds/schemas.txt")
        .lines()
        .filter(|seed| seed.starts_with(r#"[{"type":"record""#))
        .map(|seed| Vec::from_iter(schemas::unchanged_records(seed.as_bytes()).expect(seed)))
        .collect();
    assert_eq!(unchanged, [&[1][..], &[0, 2], &[0, 1, 2], &[0, 1, 2]]);
}

#[cfg(feature = "connect")]
#[test]
fn any_message_is_refused_or_stored_and_the_seeds_are_stored() {
    use crate::testing::properties::messages::{avro, envelope, json_schema, protobuf};
    let store = |check: fn(&[u8]) -> Option<()>, seeds: &str| {
        for seed in seeds.lines() {
            assert!(check(seed.as_bytes()).is_some(), "{seed}");
        }
        run(|input| _ = check(input), seeds, 400);
    };
    store(avro, include_str!("../seeds/avro.txt"));
    store(protobuf, include_str!("../seeds/protobuf.txt"));
    store(json_schema, include_str!("../seeds/json_schema.txt"));
    store(envelope, include_str!("../seeds/envelope.txt"));
}

/// The check lets the transcoder give up, so it would pass if it always did.
#[cfg(feature = "connect")]
#[test]
fn the_avro_records_among_the_seeds_are_transcoded() {
    use crate::connect::{Dialect, avro::AvroDecoder};
    use crate::schema::Target;
    use crate::testing::properties::messages::{is_transcoded, parts};
    let transcoded = |seed: &str| {
        let (source, body) = parts(seed.as_bytes()).unwrap();
        let decoder = AvroDecoder::new(&source).unwrap();
        is_transcoded(&decoder, &body, Dialect::Own, Target::Parquet)
    };
    let seeds = include_str!("../seeds/avro.txt").lines();
    let others: Vec<_> = seeds.filter(|seed| !transcoded(seed)).collect();
    assert_eq!(others, ["\"string\"\t%04hi"]);
}
