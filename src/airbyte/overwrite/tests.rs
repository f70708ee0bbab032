//! The rule alone. The simulation covers the snapshot and the sweep.

use fastrand::Rng;
use serde_json::json;

use super::rule::{Verdict, judge as verdict};
use crate::airbyte::catalog::CatalogStream;
use crate::airbyte::generations::{Generations, Replaces};
use crate::airbyte::plan::SyncPlan;
use crate::config::{Config, Environment};
use crate::error::ErrorKind;
use crate::store::ObjectMetadata;

fn stream(namespace: Option<&str>, name: &str) -> CatalogStream<'static> {
    let (namespace, name) = (namespace.map(str::to_owned), name.to_owned());
    CatalogStream {
        namespace,
        name,
        is_overwrite: true,
        generation: 5,
        minimum_generation: 5,
        sync_id: 42,
        ..CatalogStream::default()
    }
}

fn plan(path: &str, file_name: &str, streams: &[CatalogStream]) -> SyncPlan {
    plan_with_names(path, file_name, false, streams)
}

fn plan_with_names(
    path: &str,
    file_name: &str,
    preserve_names: bool,
    streams: &[CatalogStream],
) -> SyncPlan {
    let format =
        json!({"format_type": "CSV", "compression": {"compression_type": "No Compression"}});
    let settings = json!({
        "s3_bucket_name": "b", "s3_bucket_path": "d", "format": format,
        "s3_path_format": path, "file_name_pattern": file_name, "preserve_names": preserve_names,
    });
    let config = Config::parse(&settings, &Environment::default()).unwrap();
    let mut plan = SyncPlan::new(
        &config,
        &Environment::default(),
        "2020-01-02T03:04:05Z".parse().unwrap(),
    )
    .unwrap();
    streams
        .iter()
        .for_each(|spec| plan.add_stream(&config, spec, |_, _, _| Ok(())).unwrap());
    plan
}

/// As Airbyte's connector labels an object.
fn from_airbyte(generation: i64) -> ObjectMetadata {
    ObjectMetadata {
        generation: Some(generation),
        ..ObjectMetadata::default()
    }
}

fn ours(plan: &SyncPlan, stream: usize, generation: i64) -> ObjectMetadata {
    ObjectMetadata {
        stream: plan.streams[stream].plan.metadata.stream.clone(),
        file_id: Some("earlier-0".to_owned()),
        ..from_airbyte(generation)
    }
}

#[test]
fn the_catalogs_ids_decide_what_is_replaced() {
    use Replaces::*;
    for ((generation, minimum, sync_id), on_platform, in_overwrite, in_append) in [
        ((0, 0, 0), true, EarlierRuns, Nothing),
        ((0, 0, 7), false, EarlierRuns, Nothing),
        ((0, 3, 7), true, EarlierRuns, Nothing),
        ((1, 1, 1), false, EarlierRuns, Nothing),
        ((1, 1, 1), true, OtherGenerations(1), OtherGenerations(1)),
        ((1, 1, 2), false, OtherGenerations(1), OtherGenerations(1)),
        ((5, 0, 7), true, Nothing, Nothing),
        ((5, 5, 7), true, OtherGenerations(5), OtherGenerations(5)),
        ((5, 3, 7), true, GenerationsBelow(3), GenerationsBelow(3)),
    ] {
        let ids = Generations {
            generation,
            minimum,
            sync_id,
        };
        let decided = [true, false]
            .map(|is_overwrite| Replaces::decide(ids, is_overwrite, on_platform).unwrap());
        assert_eq!(
            decided,
            [in_overwrite, in_append],
            "{ids:?}, on the platform: {on_platform}"
        );
    }
    let too_high = Replaces::decide(
        Generations {
            generation: 5,
            minimum: 6,
            sync_id: 7,
        },
        false,
        true,
    );
    assert_eq!(too_high.unwrap_err().kind, ErrorKind::Config);
}

#[test]
fn each_route_deletes_its_generations_and_never_this_runs_files() {
    for (generation, minimum_generation, expected) in [
        (0, 0, &[0, 2, 3, 5, 9][..]),
        (5, 0, &[]),
        (5, 5, &[0, 2, 3, 9]),
        (5, 3, &[0, 2]),
    ] {
        let plan = plan(
            "${STREAM_NAME}/",
            "",
            &[CatalogStream {
                generation,
                minimum_generation,
                ..stream(None, "u")
            }],
        );
        let is_old =
            |metadata: &ObjectMetadata| verdict(&plan, 0, "d/u/0.csv", metadata) == Verdict::Old;
        let deleted: Vec<i64> = [0, 2, 3, 5, 9]
            .into_iter()
            .filter(|&old| is_old(&ours(&plan, 0, old)))
            .collect();
        assert_eq!(deleted, expected);
        assert_eq!(
            is_old(&ObjectMetadata::default()),
            expected.contains(&0),
            "no generation counts as 0"
        );
        assert!(!is_old(&ObjectMetadata {
            file_id: Some(format!("{}-0", plan.run_id)),
            ..ours(&plan, 0, 0)
        }));
    }
}

#[test]
fn only_the_streams_own_objects_are_old() {
    use Verdict::*;
    let plan = plan(
        "${STREAM_NAME}",
        "",
        &[stream(None, "u"), stream(None, "u2")],
    );
    let (own, other, bare) = (
        ours(&plan, 0, 1),
        ours(&plan, 1, 1),
        ObjectMetadata::default(),
    );
    let transferred = |metadata: &ObjectMetadata| ObjectMetadata {
        is_transferred: true,
        ..metadata.clone()
    };
    for (key, metadata, expected, why) in [
        ("d/u0.csv", &own, Old, "its own"),
        ("d/u0-1.csv", &own, Old, "our form of a taken key"),
        (
            "d/u0.csv-1",
            &from_airbyte(1),
            Old,
            "Airbyte's form of a taken key",
        ),
        (
            "d/u0.csv",
            &ours(&plan, 0, 5),
            Current,
            "an earlier attempt's",
        ),
        (
            "d/u0.csv",
            &ours(&plan, 1, 5),
            Keep,
            "another stream's, of this generation",
        ),
        ("d/u0.csv", &other, Keep, "names another stream"),
        ("d/u20.csv", &own, Old, "fits both, and names this stream"),
        (
            "d/u20.csv",
            &from_airbyte(1),
            Keep,
            "fits both, and names neither",
        ),
        (
            "d/u20.parquet",
            &from_airbyte(1),
            Keep,
            "fits both, in another format",
        ),
        ("d/u20.csv", &bare, Keep, "fits both, and has no metadata"),
        (
            "d/u0.parquet",
            &from_airbyte(1),
            Old,
            "has a generation and another of our extensions",
        ),
        (
            "d/u0",
            &from_airbyte(1),
            Old,
            "has a generation and no extension",
        ),
        ("d/u0.txt", &own, Keep, "has none of our extensions"),
        (
            "d/u0.csv",
            &bare,
            Old,
            "has no generation, and the current extension",
        ),
        (
            "d/u0.csv.gz",
            &bare,
            Keep,
            "has no generation, and another extension",
        ),
        ("d/u0", &bare, Keep, "has no generation and no extension"),
        ("d/u/0.csv", &own, Keep, "is of another layout"),
        ("d/u/a/b.pdf", &transferred(&own), Old, "was transferred"),
        (
            "d/u/a/b.pdf",
            &transferred(&other),
            Keep,
            "was transferred by another stream",
        ),
        (
            "d/u/a/b.pdf",
            &from_airbyte(1),
            Keep,
            "merely lies in the folder",
        ),
        (
            "d/v/a/b.pdf",
            &transferred(&own),
            Keep,
            "was transferred to another folder",
        ),
    ] {
        assert_eq!(verdict(&plan, 0, key, metadata), expected, "{key}: {why}");
    }
}

#[test]
fn a_sync_id_keeps_other_syncs_in_the_path_but_not_in_the_file_name() {
    let plan = plan(
        "${STREAM_NAME}/${SYNC_ID}/",
        "{sync_id}_{part_number}",
        &[stream(None, "u")],
    );
    assert_eq!(
        verdict(&plan, 0, "d/u/41/41_0.csv", &ours(&plan, 0, 1)),
        Verdict::Keep
    );
    assert_eq!(
        verdict(&plan, 0, "d/u/42/41_0.csv", &ours(&plan, 0, 1)),
        Verdict::Old
    );
}

#[test]
fn with_preserved_names_only_a_label_claims_an_object_in_the_cleaned_folder() {
    let plan = plan_with_names(
        "${STREAM_NAME}/",
        "",
        true,
        &[stream(None, "订单"), stream(None, "客户")],
    );
    assert_eq!(plan.streams[0].plan.layout.prefixes(), ["d/订单/", "d/__/"]);
    let all_metadata = [
        ours(&plan, 0, 1),
        ours(&plan, 1, 1),
        from_airbyte(1),
        ObjectMetadata::default(),
    ];
    let verdicts = all_metadata.map(|metadata| verdict(&plan, 0, "d/__/0.csv", &metadata));
    assert_eq!(
        verdicts,
        [Verdict::Old, Verdict::Keep, Verdict::Keep, Verdict::Keep]
    );
}

#[test]
fn an_empty_namespace_is_none_unless_the_catalog_has_both() {
    let earlier = ours(&plan("", "", &[stream(None, "u")]), 0, 1);
    for (has_twin, expected) in [(false, Verdict::Old), (true, Verdict::Keep)] {
        let plan = plan(
            "${STREAM_NAME}/",
            "",
            &[CatalogStream {
                has_twin,
                ..stream(Some(""), "u")
            }],
        );
        assert_eq!(verdict(&plan, 0, "d/u/0.csv", &earlier), expected);
    }
}

#[test]
fn overwrite_never_selects_another_streams_object() {
    const PATH: [&str; 9] = [
        "${NAMESPACE}",
        "${STREAM_NAME}",
        "${STREAM_NAME}",
        "/",
        "_",
        "${YEAR}",
        "${EPOCH}",
        "${UUID}",
        "${FIELD:a}",
    ];
    const FILE_NAMES: [&str; 5] = ["", "{date}", "{uuid}", "{timestamp}", "x{sync_id}.json"];
    const NAMES: [&str; 9] = ["u", "u2", "u/2", "p/u", "pu", "u_2020", "日本", "Øł", "ü"];
    let mut overlaps = 0;
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let path: String = (0..random.usize(1..5))
            .map(|_| random.choice(PATH).unwrap())
            .collect();
        let all = [None, Some("p"), Some("u")]
            .into_iter()
            .flat_map(|namespace| NAMES.map(|name| stream(namespace, name)));
        let mut streams: Vec<_> = all.collect();
        random.shuffle(&mut streams);
        let file_name = random.choice(FILE_NAMES).unwrap();
        let (together, alone) = (
            plan(&path, file_name, &streams[..4]),
            plan(&path, file_name, &streams[..1]),
        );
        for writer in 0..4 {
            let partition = random.choice(["", "2\0", "u\0u\0u\0u\0"]).unwrap();
            let layout = &together.streams[writer].plan.layout;
            let key = layout
                .series(partition, jiff::Timestamp::UNIX_EPOCH)
                .key(Some(random.u64(..30)));
            let metadata = ours(&together, writer, 1);
            assert_eq!(
                verdict(&together, writer, &key, &metadata),
                Verdict::Old,
                "seed {seed}: {key}"
            );
            for other in (0..4).filter(|&other| other != writer) {
                overlaps += usize::from(
                    together.streams[other].plan.layout.fit(&key) == crate::layout::Fit::Exact,
                );
                for metadata in [&metadata, &from_airbyte(1), &ObjectMetadata::default()] {
                    assert_eq!(
                        verdict(&together, other, &key, metadata),
                        Verdict::Keep,
                        "seed {seed}: {key}, {metadata:?}"
                    );
                }
            }
            // The metadata protects it even when its stream has left the catalog.
            assert_eq!(
                verdict(&alone, 0, &key, &metadata) == Verdict::Old,
                writer == 0,
                "seed {seed}: {key}"
            );
        }
    }
    assert!(overlaps > 500, "only {overlaps} keys fitted another stream");
}
