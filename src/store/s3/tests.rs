use std::sync::Mutex;

use serde_json::json;

use crate::config::Proxy;
use crate::testing::http_server::{Server, reply};
use crate::testing::scripted_store::{bucket, config, stored};

fn error(status: u16, code: &str, message: &str) -> String {
    let body = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
    reply(status, body)
}

#[tokio::test]
async fn s3_and_sts_go_through_the_proxy_with_its_password() {
    let endpoint = Server::start(|_, _| reply(500, ""));
    let proxy = Server::start(|_, request| match request.contains("Action=AssumeRole") {
        true => reply(
            200,
            "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>",
        ),
        false => stored(),
    });
    let in_url = proxy.url.replace("//", "//ann:p%40ss@");
    for (url, user, password) in [
        (&in_url, None, None),
        (&proxy.url, Some("ann"), Some("p@ss")),
    ] {
        let mut config = config(&endpoint, json!({"role_arn": "arn:aws:iam::1:role/r"}));
        let (user, password) = (user.map(str::to_owned), password.map(str::to_owned));
        config.access.proxy = Some(Proxy::new("proxy", url, user, password).unwrap());
        config.access.role_session_name = Some("the-sink".to_owned());
        assert!(bucket(&config).await.is_taken("f").await.unwrap());
    }
    let requests = proxy.requests();
    assert_eq!((requests.len(), endpoint.requests().len()), (4, 0));
    assert!(requests[0].contains("RoleSessionName=the-sink"));
    assert!(requests[1].starts_with(&format!("HEAD {}/b/f ", endpoint.url)));
    for request in requests {
        assert!(
            request.contains("proxy-authorization: Basic YW5uOnBAc3M=\r\n"),
            "{request}"
        );
    }
}

#[tokio::test]
async fn tls_is_tunnelled_through_the_proxy() {
    let endpoint = Server::start(|_, _| reply(500, ""));
    let proxy = Server::start(|_, _| reply(407, ""));
    let address = format!("127.0.0.1:{}", endpoint.port);
    let changes = json!({"s3_endpoint": format!("https://{address}"), "max_retries": 0});
    let mut config = config(&proxy, changes);
    let (user, password) = (Some("ann".to_owned()), Some("p@ss".to_owned()));
    config.access.proxy = Some(Proxy::new("proxy", &proxy.url, user, password).unwrap());
    assert!(bucket(&config).await.is_taken("f").await.is_err());
    let request = &proxy.requests()[0];
    assert!(
        request.starts_with(&format!("CONNECT {address} ")),
        "{request}"
    );
    assert!(request.contains("Basic YW5uOnBAc3M="), "{request}");
}

#[test]
fn a_bad_proxy_is_refused_without_its_password() {
    for url in [
        "socks5://u:hush@proxy:1",
        "http://u:hush@",
        "http://proxy/a b",
    ] {
        let error = Proxy::new("s3.proxy.url", url, None, None).unwrap_err();
        assert!(error.message.contains("s3.proxy.url") && !error.message.contains("hush"));
    }
}

#[tokio::test]
async fn tags_keep_those_of_the_config_and_no_key_comes_twice() {
    let server = Server::start(|_, _| stored());
    let config = config(
        &server,
        json!({"object_tags": ["team=lake", "endOffset=0"]}),
    );
    let tags = vec![("endOffset".to_owned(), "9".to_owned())];
    bucket(&config).await.tag("f", &tags).await;
    let [request] = server.requests().try_into().unwrap();
    assert!(request.contains("content-md5: ") && !request.contains("checksum"));
    assert!(request.contains(
        "<TagSet><Tag><Key>endOffset</Key><Value>9</Value></Tag><Tag><Key>team</Key><Value>lake</Value></Tag></TagSet>"
    ));
}

#[tokio::test]
async fn tagging_is_given_up_even_by_a_consumer() {
    for (status, code, attempts) in [(403, "AccessDenied", 1), (503, "SlowDown", 4)] {
        let server = Server::start(move |_, _| error(status, code, ""));
        let mut config = config(&server, json!({}));
        config.retries.is_endless = true;
        let tags = vec![("a".to_owned(), "b".to_owned())];
        bucket(&config).await.tag("f", &tags).await;
        assert_eq!(server.requests().len(), attempts);
    }
}

#[tokio::test]
async fn only_firm_evidence_puts_an_object_under_another_customer_key() {
    let bare = |status| reply(status, "");
    let needs_key = error(
        400,
        "InvalidRequest",
        "It was stored with Server Side Encryption",
    );
    let expired = error(400, "ExpiredToken", "");
    for (has_key, replies, expected) in [
        (true, vec![bare(400), stored()], "found"),
        (
            true,
            vec![bare(403), bare(400), bare(403)],
            "sse_customer_key",
        ),
        (true, vec![bare(403), bare(400), stored()], "found"),
        (true, vec![bare(403), bare(403)], "s3:GetObject"),
        (
            true,
            vec![bare(400), bare(400), needs_key.clone(), bare(400)],
            "sse_customer_key",
        ),
        (
            true,
            vec![bare(400), bare(400), expired.clone()],
            "not expired",
        ),
        (false, vec![bare(400), needs_key], "sse_customer_key"),
        (false, vec![bare(400), expired], "not expired"),
    ] {
        let count = replies.len();
        let replies = Mutex::new(replies.into_iter());
        let server = Server::start(move |_, _| replies.lock().unwrap().next().unwrap_or_default());
        let mut config = config(&server, json!({"max_retries": 0}));
        config.objects.customer_key = has_key.then(|| "AAAA".into());
        let outcome = bucket(&config).await.head("f").await;
        let outcome = outcome.map_or_else(|error| error.message, |_| "found".to_owned());
        assert!(outcome.contains(expected), "{outcome}");
        assert_eq!(server.requests().len(), count);
    }
}
