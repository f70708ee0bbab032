//! Messages and schemas that are damaged, or that are made to exhaust memory or stack.

use protox::prost::encoding::encode_varint;

use super::*;
use crate::testing::decoding::{decode, on_small_stack, outline};

fn delimited(tag: &[u8], inner: &[u8]) -> Vec<u8> {
    let mut outer = tag.to_vec();
    encode_varint(inner.len() as u64, &mut outer);
    outer.extend(inner);
    outer
}

#[test]
fn damage_is_named_by_its_field() {
    let decoder = decoder(SAMPLE, Dialect::Own);
    let too_long = [&[0x0a, 11, 0x08][..], &[0xff; 10]].concat();
    for (fields, error) in [
        (&[0x08, 1][..], "its field first has the wrong wire type"),
        (
            &[0x12, 3, 0x0a, 1, 0xff],
            "its field second.name is not valid UTF-8",
        ),
        (
            &[0x0a, 0xff, 0xff, 0xff, 0xff, 0x0f],
            "its field first is cut short",
        ),
        (
            &[0x0a, 4, 0x12, 2, 1, 0x80],
            "its field first.codes.[1] is cut short",
        ),
        (&too_long, "its field first.id has a number of over 64 bits"),
        (&[0x00], "it has an invalid tag"),
        (&[0x7c], "it ends a group that never began"),
        (&[0x7b; 5000], "it nests too many groups"),
    ] {
        assert_eq!(
            decode(&decoder, &[EVENT, fields].concat()).unwrap_err(),
            error
        );
    }
}

#[test]
fn deep_messages_do_not_overflow_the_stack() {
    on_small_stack(|| {
        // `Event.parent`, `Plain.children`, the member `Plain.other`, and the map `Known.more`.
        type Wrap = fn(&[u8]) -> Vec<u8>;
        let ways: [(&[u8], usize, Wrap); 4] = [
            (EVENT, 199, |inner| delimited(&[0x3a], inner)),
            (PLAIN, 199, |inner| delimited(&[0xb2, 1], inner)),
            (PLAIN, 199, |inner| delimited(&[0xe2, 1], inner)),
            (KNOWN, 99, |inner| {
                delimited(&[0x52], &delimited(&[0x12], inner))
            }),
        ];
        let decoder = decoder(SAMPLE, Dialect::Confluent);
        for (indexes, most, wrap) in ways {
            let nested = |depth| {
                let fields = (0..depth).fold(Vec::new(), |inner, _| wrap(&inner));
                decode(&decoder, &[indexes, &fields].concat()).err()
            };
            assert_eq!(nested(most), None);
            assert_eq!(nested(2000).unwrap(), "it nests over 200 levels");
        }
    });
}

#[test]
fn a_few_bytes_cannot_become_many_values() {
    let children = [PLAIN, &[0xb2, 1, 0].repeat(50_000)].concat();
    let error = decode(&decoder(SAMPLE, Dialect::Own), &children).unwrap_err();
    assert_eq!(
        error,
        "it has or claims too many values for its size, absent fields included"
    );
}

#[test]
fn deep_schemas_do_not_overflow_the_stack() {
    on_small_stack(|| {
        let nested = |open: &str| format!("{}{}", open.repeat(20_000), "}".repeat(20_000));
        for text in [
            nested("{"),
            nested("message M {"),
            format!("message M {{ {} }}", nested("optional group G = 1 {")),
            format!("message M {{ {} }}", nested("oneof o { group G = 1 {")),
            format!(
                "message M {{ {} }}",
                nested("extend M { optional group G = 1 {")
            ),
            format!("package {}a;", "a.".repeat(20_000)),
        ] {
            assert!(refusal(&source(&text)).len() < 400);
        }
        let text = format!("option (o) = {{ {} }}; message M {{}}", nested("a {"));
        assert_eq!(
            decode(&decoder(&text, Dialect::Own), &[0]).unwrap().json,
            "{}"
        );

        let link = |place| {
            (
                format!("{place}"),
                format!("import '{}';", (place + 1) % 250),
            )
        };
        let mut chain = source("import '0';");
        chain.references = (0..250).map(link).collect();
        assert!(refusal(&chain).contains("cycle"));
        chain.references.push(link(250));
        assert_eq!(refusal(&chain), "it has over 250 references");
    });
}

#[test]
fn types_that_multiply_give_a_bounded_schema() {
    let level = |place| {
        let next = place + 1;
        format!("message M{place} {{ M{next} a = 1; M{next} b = 2; map<bool, M{next}> c = 3; }}")
    };
    let levels: String = (0..60).map(level).collect();
    let text = format!("syntax = 'proto3'; {levels} message M60 {{}}");
    let schema = decode(&decoder(&text, Dialect::Own), &[0]).unwrap().schema;
    assert!(outline(&schema).matches(':').count() <= 20_000);
}

#[test]
fn a_damaged_schema_is_refused_or_usable() {
    let old = "message M { optional E e = 1 [ default = B ] ; map < int32 , E > m = 2 ;
        optional group G = 3 { required bytes b = 1 [ default = '\\001' ] ; repeated M m = 2 ; }
        oneof o { M n = 4 ; float f = 5 [ default = inf ] ; } extensions 9 to max ; reserved 7 ;
        repeated P p = 6 ; } enum E { A = 1 ; B = 2 ; } extend M { optional int32 x = 9 ; }
        message P { option map_entry = true ; optional bool key = 1 ; optional P value = 2 ; }";
    proptest::proptest!(crate::seeded(500), |(seed: u64)| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut words: Vec<_> = [SAMPLE, old][rng.usize(..2)].split(' ').collect();
        for _ in 0..rng.u8(1..3) {
            let (from, to) = (rng.usize(..words.len()), rng.usize(..words.len()));
            words[to] = if rng.bool() { words[from] } else { "" };
        }
        let source = source(&words.join(" "));
        match ProtobufDecoder::new(&source, Dialect::Own, ProtobufOptions::default()) {
            Ok(decoder) => assert!(decode(&decoder, &[0]).is_ok()),
            Err(error) => assert!(error.starts_with("it is not valid Protobuf: ")),
        }
    });
}
