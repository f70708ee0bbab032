use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::*;

impl RegistrySettings {
    /// Also gives the warnings, and after them the names of the options that were left.
    pub fn from_options(options: Value, mut brokers: Value) -> Result<(Self, Vec<String>)> {
        brokers["bootstrap.servers"] = "127.0.0.1:9092".into();
        let mut brokers = Flat(brokers.as_object().unwrap().clone());
        let client = ClientSettings::take(&mut brokers, &mut Flat::default(), &mut Vec::new())?;
        let options = options.as_object().unwrap().clone().into_iter();
        let in_full = |(name, value)| (format!("value.converter.{name}"), value);
        let mut given = Flat(options.map(in_full).collect());
        let mut notes = Vec::new();
        let settings = Self::take("value.converter", &mut given, &client, &mut notes)?;
        notes.extend(given.keys());
        Ok((settings, notes))
    }
}

fn take(mut options: Value, brokers: Value) -> Result<(RegistrySettings, Vec<String>)> {
    let all = options.as_object_mut().unwrap();
    all.entry("schema.registry.url")
        .or_insert("https://127.0.0.1".into());
    RegistrySettings::from_options(options, brokers)
}

#[test]
fn the_brokers_credentials_can_be_inherited() {
    let brokers = json!({"sasl.mechanism": "PLAIN", "sasl.username": "u", "sasl.password": "p"});
    let options = json!({"basic.auth.credentials.source": "SASL_INHERIT"});
    let auth = take(options, brokers).unwrap().0.auth;
    assert!(matches!(auth, RegistryAuth::Basic(text) if text.expose_secret() == "u:p"));

    let brokers = json!({
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.token.endpoint.url": "https://127.0.0.1/token",
        "sasl.jaas.config": "M required clientId=i clientSecret=s extension_identityPoolId=p1;",
    });
    let options = json!({"bearer.auth.credentials.source": "SASL_OAUTHBEARER_INHERIT"});
    let (settings, _) = take(options, brokers).unwrap();
    assert_eq!(settings.headers["confluent-identity-pool-id"], "p1");
    assert!(matches!(settings.auth, RegistryAuth::OAuth(client) if client.id == "i"));
}

#[test]
fn what_has_no_effect_is_warned_of_and_other_options_are_left() {
    let options = json!({
        "basic.auth.credentials.source": "URL", "basic.auth.user.info": "a:b",
        "schema.registry.ssl.endpoint.identification.algorithm": "",
        "max.retries": 3, "proxy.port": -1, "request.header.x-team": "lake",
        "use.latest.version": true,
    });
    let (settings, notes) = take(options, json!({})).unwrap();
    assert_eq!(settings.headers["x-team"], "lake");
    assert_eq!(notes.len(), 3, "{notes:?}");
    assert!(notes[0].contains("basic.auth.user.info has no effect"));
    assert!(notes[1].contains("identification.algorithm is ignored"));
    assert_eq!(notes[2], "value.converter.use.latest.version");
}

#[test]
fn a_bad_setting_is_named_and_its_secret_is_not() {
    let jks = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&jks, [0xfe, 0xed, 0xfe, 0xed]).unwrap();
    let jks = jks.path().to_str().unwrap();
    for (name, value, words) in [
        ("schema.registry.url", " ", "schema.registry.url is missing"),
        (
            "schema.registry.url",
            "r:8081",
            "schema.registry.url must be",
        ),
        ("schema.registry.url", "http://u:1/hush@r", "Percent-encode"),
        ("basic.auth.user.info", "hush", "user.info must be"),
        (
            "basic.auth.credentials.source",
            "USER_INFO",
            "user.info must be",
        ),
        (
            "basic.auth.credentials.source",
            "SASL_INHERIT",
            "no SASL user",
        ),
        ("bearer.auth.credentials.source", "CUSTOM", "must be one of"),
        (
            "bearer.auth.credentials.source",
            "OAUTHBEARER",
            "endpoint.url is missing",
        ),
        ("bearer.auth.token", "hush\nhush", "on one line"),
        ("schema.registry.ssl.truststore.location", jks, "keytool"),
        (
            "schema.registry.ssl.engine.factory.class",
            "a.B",
            "Java class",
        ),
        ("proxy.host", "proxy", "proxy.port must be"),
    ] {
        let error = take(json!({name: value}), json!({})).err().unwrap().message;
        assert!(
            error.contains("value.converter.") && error.contains(words),
            "{error}"
        );
        assert!(!error.contains("hush"), "{error}");
    }
}
