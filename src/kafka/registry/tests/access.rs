use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};

use openssl::pkcs12::Pkcs12;
use openssl::symm::Cipher;

use super::*;
use crate::testing::http_server::Identity;

#[test]
fn the_node_that_answered_is_asked_first_from_then_on() {
    let down = Server::start(|_, _| reply(503, ""));
    let up = Server::start(|_, _| a_schema());
    let client = client_with(&format!("{}, {}/api/", down.url, up.url), json!({}));
    assert_eq!([outcome(&client), outcome(&client)], ["ok", "ok"]);
    assert_eq!(down.targets().len(), 1);
    assert_eq!(up.targets()[1], "/api/schemas/ids/7?subject=t-value");
}

#[test]
fn a_silent_node_is_an_outage() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let client = client_with(&url, json!({"http.read.timeout.ms": 100}));
    assert_outcome(&client, "outage", "did not answer in time");
}

#[test]
fn credentials_are_sent_and_never_shown() {
    let server = Server::start(|_, request| reply(401, json!({"message": request})));
    let in_url = server.url.replace("//", "//ann:p%40ss-in-the-url@");
    let user_info = json!({"schema.registry.basic.auth.user.info": "bob:the-password"});
    let token = json!({"bearer.auth.token": "the-static-token"});
    for (url, options, header) in [
        (&in_url, json!({}), "Basic YW5uOnBAc3MtaW4tdGhlLXVybA=="),
        (&server.url, user_info, "Basic Ym9iOnRoZS1wYXNzd29yZA=="),
        (&server.url, token, "Bearer the-static-token"),
    ] {
        let outcome = outcome(&client_with(url, options));
        let sent = server.requests().pop().unwrap();
        assert!(
            sent.contains(&format!("authorization: {header}\r\n")),
            "{sent}"
        );
        assert!(
            outcome.contains("***") && !outcome.contains(header),
            "{outcome}"
        );
        assert!(!outcome.contains("in-the-url"), "{outcome}");
    }
}

fn with_oauth(registry: &Server, issuer: &Server) -> RegistryClient {
    let options = json!({
        "bearer.auth.credentials.source": "OAUTHBEARER",
        "bearer.auth.issuer.endpoint.url": issuer.url,
        "bearer.auth.client.id": "id", "bearer.auth.client.secret": "secret",
        "bearer.auth.scope": "read",
        "bearer.auth.logical.cluster": "lsrc-1", "bearer.auth.identity.pool.id": "pool-1",
    });
    client_with(&registry.url, options)
}

#[test]
fn a_token_is_kept_until_the_registry_refuses_it() {
    let issued = AtomicUsize::new(0);
    let issuer = Server::start(move |_, _| {
        let token = format!("t{}", issued.fetch_add(1, Ordering::Relaxed));
        reply(200, json!({"access_token": token, "expires_in": 3600}))
    });
    let registry = Server::start(|_, request| match request.contains("Bearer t1") {
        true => a_schema(),
        false => failure(401, 401),
    });
    let client = with_oauth(&registry, &issuer);
    assert_eq!([outcome(&client), outcome(&client)], ["ok", "ok"]);
    assert_eq!(issuer.requests().len(), 2);
    assert!(issuer.requests()[0].ends_with("grant_type=client_credentials&scope=read"));
    for header in [
        "target-sr-cluster: lsrc-1",
        "confluent-identity-pool-id: pool-1",
    ] {
        assert!(registry.requests()[0].contains(header));
    }
}

#[test]
fn a_token_endpoint_can_be_down_or_refuse() {
    let registry = Server::start(|_, _| a_schema());
    for (status, kind) in [(503, "outage"), (401, "refused")] {
        let issuer = Server::start(move |_, _| reply(status, ""));
        assert_outcome(&with_oauth(&registry, &issuer), kind, "gave no token");
    }
}

#[test]
fn a_proxy_is_used() {
    let registry = Server::start(|_, _| reply(503, ""));
    for (status, kind) in [(200, "ok"), (407, "refused"), (502, "outage")] {
        let proxy = Server::start(move |_, request| match request.starts_with("CONNECT") {
            true => format!("HTTP/1.1 {status} X\r\n\r\n"),
            false => a_schema(),
        });
        let options = json!({"proxy.host": "127.0.0.1", "proxy.port": proxy.port});
        assert_outcome(&client_with(&registry.url, options), kind, "");
        assert_eq!(proxy.targets()[0], format!("127.0.0.1:{}", registry.port));
    }
}

#[test]
fn only_a_trusted_certificate_is_accepted() {
    let authority = Identity::new("authority", None);
    let tls = Identity::new("registry", Some(&authority)).acceptor(None);
    let server = Server::start_with(Some(tls), |_, _| a_schema());
    let trusting = |root: &Identity| {
        let options = json!({"schema.registry.ssl.truststore.certificates": root.pem()});
        client_with(&server.url, options)
    };
    assert_eq!(outcome(&trusting(&authority)), "ok");
    let stranger = Identity::new("stranger", None);
    assert_outcome(&trusting(&stranger), "refused", "ssl.truststore.location");
}

#[test]
fn a_client_certificate_comes_from_pem_or_pkcs12() {
    let authority = Identity::new("authority", None);
    let tls = Identity::new("registry", Some(&authority)).acceptor(Some(&authority));
    let server = Server::start_with(Some(tls), |_, _| a_schema());
    let own = Identity::new("consumer", Some(&authority));
    let with = |options: &[(&str, &str)]| {
        let mut all = json!({"schema.registry.ssl.truststore.certificates": authority.pem()});
        for (name, value) in options {
            all[format!("schema.registry.ssl.{name}")] = json!(value);
        }
        client_with(&server.url, all)
    };
    assert_outcome(&with(&[]), "refused", "ssl.keystore.location");

    let key = own
        .key
        .private_key_to_pem_pkcs8_passphrase(Cipher::aes_256_cbc(), b"word");
    let from_pem = with(&[
        ("keystore.certificate.chain", &own.pem()),
        ("keystore.key", &String::from_utf8(key.unwrap()).unwrap()),
        ("key.password", "word"),
    ]);
    assert_eq!(outcome(&from_pem), "ok");

    let archive = Pkcs12::builder()
        .pkey(&own.key)
        .cert(&own.certificate)
        .build2("word");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, archive.unwrap().to_der().unwrap()).unwrap();
    let from_archive = with(&[
        ("keystore.location", file.path().to_str().unwrap()),
        ("keystore.password", "word"),
    ]);
    assert_eq!(outcome(&from_archive), "ok");
}

#[test]
fn a_key_that_is_not_the_certificates_is_refused_at_the_start() {
    let (one, other) = (Identity::new("one", None), Identity::new("other", None));
    let key = String::from_utf8(other.key.private_key_to_pem_pkcs8().unwrap()).unwrap();
    let options = json!({
        "schema.registry.url": "https://127.0.0.1",
        "schema.registry.ssl.keystore.certificate.chain": one.pem(),
        "schema.registry.ssl.keystore.key": key,
    });
    let error = RegistrySettings::from_options(options, json!({}))
        .err()
        .unwrap();
    assert!(error.message.contains("and its own key"), "{error}");
}
