//! What a chain says of its settings and of itself.

use super::{configured, step};

#[test]
fn an_error_names_the_setting() {
    let cases = [
        (
            "com.example.Redact",
            "",
            "type is com.example.Redact, which",
        ),
        ("Cast", "spec=int8", "type is Cast, which"),
        ("Filter$Value", "", "type is Filter$Value, which"),
        ("Filter", "predicate=p", "predicate is p, which"),
        ("Filter", "negate=true", "predicate is missing"),
        (
            "Filter",
            "negate=yes",
            "negate has \"yes\". Use one of true, false.",
        ),
        (
            "TimestampConverter$Key",
            "target.type=string format=GG",
            "format has GG",
        ),
        (
            "ExtractNewRecordState",
            "drop.fields.header.name=h",
            "drop.fields.header.name is not",
        ),
    ];
    for (class, options, wanted) in cases {
        let error = step(class, options).err().unwrap();
        assert!(
            error.starts_with(&format!("The setting transforms.x.{wanted}")),
            "{error}"
        );
    }
    let error = |settings| configured(settings).err().unwrap();
    assert!(error("transforms=a").contains("transforms.a.type is missing"));
    assert!(error("transforms=a,a").contains("transforms lists a twice"));
    assert!(error("predicates=p predicates.p.type=my.Own").contains("predicates.p.type is my.Own"));
}

#[test]
fn unknown_options_and_unlisted_aliases_get_a_warning() {
    let settings = "transforms=a transforms.a.type=Flatten$Value transforms.a.delimeter=_ transforms.b.type=Filter";
    let (_, warnings) = configured(settings).unwrap();
    assert_eq!(warnings.len(), 2);
    assert!(warnings[0].contains("transforms.a.delimeter is unknown"));
    assert!(warnings[1].contains("transforms.b.type is ignored, since transforms does not list"));
    assert!(step("Filter", "").unwrap().1[0].contains("drops every record"));
}

#[test]
fn a_likely_slip_in_a_format_gets_a_warning() {
    let warnings = |format| {
        let options = format!("target.type=string format={format}");
        step("TimestampConverter$Value", &options)
            .unwrap()
            .1
            .concat()
    };
    for (format, advice) in [
        ("YYYY-MM-dd", "Use y"),
        ("yyyy-MM-DD", "Use d"),
        ("hh:mm", "Use H"),
    ] {
        assert!(warnings(format).contains(advice), "{format}");
    }
    for format in ["YYYY-ww", "yyyy-DDD", "hh:mma", "yyyy-MM-dd'T'HH"] {
        assert_eq!(warnings(format), "");
    }
}

#[test]
fn a_chain_tells_which_parts_of_a_record_it_needs() {
    let needs = |class, options| {
        let (chain, warnings) = step(class, options).unwrap();
        assert!(warnings.is_empty() && !chain.is_empty());
        assert_eq!(chain.describe(), [format!("x ({class})")]);
        [
            chain.uses_keys(),
            chain.uses_headers(),
            chain.routes(),
            chain.changes_values(),
        ]
    };
    assert_eq!(needs("Flatten$Key", ""), [true, false, false, false]);
    assert_eq!(needs("Flatten$Value", ""), [false, false, false, true]);
    assert_eq!(
        needs("RegexRouter", "regex=a replacement=b"),
        [false, false, true, false]
    );
    assert_eq!(
        needs("ExtractNewRecordState", "add.headers=op route.by.field=f"),
        [false, true, true, true]
    );
    let settings = "transforms=a transforms.a.type=Filter transforms.a.predicate=p predicates=p predicates.p.type=HasHeaderKey predicates.p.name=h";
    assert!(configured(settings).unwrap().0.uses_headers());
    assert!(configured("transforms=").unwrap().0.is_empty());
}
