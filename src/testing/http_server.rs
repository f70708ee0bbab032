//! A scripted HTTP server on loopback, and certificates for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslAcceptor, SslMethod, SslVerifyMode};
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};

pub struct Server {
    pub url: String,
    pub port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

pub fn reply(status: u16, body: impl ToString) -> String {
    let body = body.to_string();
    let length = body.len();
    format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")
}

impl Server {
    /// `answer` gets the request's target and its whole text, and gives the whole reply.
    pub fn start(answer: impl Fn(&str, &str) -> String + Send + 'static) -> Self {
        Self::start_with(None, answer)
    }

    pub fn start_with(
        tls: Option<SslAcceptor>,
        answer: impl Fn(&str, &str) -> String + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = requests.clone();
        let answer = move |request: String| {
            log.lock().unwrap().push(request.clone());
            answer(request.split(' ').nth(1).unwrap_or_default(), &request)
        };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                match &tls {
                    Some(tls) => _ = tls.accept(&stream).map(|tls| serve(tls, &answer)),
                    None => serve(&stream, &answer),
                }
                // Closing with unread bytes would reset the connection, and lose a TLS alert.
                _ = stream.shutdown(std::net::Shutdown::Write);
                _ = std::io::copy(&mut &stream, &mut std::io::sink());
            }
        });
        Self {
            url: format!("{scheme}://127.0.0.1:{port}"),
            port,
            requests,
        }
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    pub fn targets(&self) -> Vec<String> {
        let target = |request: &String| request.split(' ').nth(1).unwrap().to_owned();
        self.requests().iter().map(target).collect()
    }
}

/// After a CONNECT, it plays the server at the end of the tunnel as well.
fn serve(stream: impl Read + Write, answer: &impl Fn(String) -> String) {
    let mut reader = BufReader::new(stream);
    loop {
        let mut request = String::new();
        while !request.ends_with("\r\n\r\n") {
            if reader.read_line(&mut request).unwrap_or(0) == 0 {
                return;
            }
        }
        let length = request
            .lines()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        _ = (&mut reader)
            .take(length.unwrap_or(0))
            .read_to_string(&mut request);
        let is_tunnel = request.starts_with("CONNECT");
        _ = reader.get_mut().write_all(answer(request).as_bytes());
        if !is_tunnel {
            return;
        }
    }
}

pub struct Identity {
    pub certificate: X509,
    pub key: PKey<Private>,
}

impl Identity {
    /// One for 127.0.0.1 if it has an issuer, and otherwise an authority.
    pub fn new(name: &str, issuer: Option<&Self>) -> Self {
        let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
        let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
        let mut subject = X509Name::builder().unwrap();
        subject.append_entry_by_text("CN", name).unwrap();
        let subject = subject.build();
        let mut builder = X509::builder().unwrap();
        builder.set_version(2).unwrap();
        builder.set_subject_name(&subject).unwrap();
        builder.set_pubkey(&key).unwrap();
        builder
            .set_not_before(&Asn1Time::from_unix(0).unwrap())
            .unwrap();
        builder
            .set_not_after(&Asn1Time::days_from_now(1).unwrap())
            .unwrap();
        let extension = match issuer {
            Some(_) => SubjectAlternativeName::new()
                .ip("127.0.0.1")
                .build(&builder.x509v3_context(None, None)),
            None => BasicConstraints::new().critical().ca().build(),
        };
        builder.append_extension(extension.unwrap()).unwrap();
        let issuer_name = issuer.map_or(&*subject, |issuer| issuer.certificate.subject_name());
        builder.set_issuer_name(issuer_name).unwrap();
        let signer = issuer.map_or(&key, |issuer| &issuer.key);
        builder.sign(signer, MessageDigest::sha256()).unwrap();
        Self {
            certificate: builder.build(),
            key,
        }
    }

    pub fn pem(&self) -> String {
        String::from_utf8(self.certificate.to_pem().unwrap()).unwrap()
    }

    pub fn acceptor(&self, clients_from: Option<&Self>) -> SslAcceptor {
        let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
        tls.set_certificate(&self.certificate).unwrap();
        tls.set_private_key(&self.key).unwrap();
        if let Some(authority) = clients_from {
            let root = authority.certificate.clone();
            tls.cert_store_mut().add_cert(root).unwrap();
            tls.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
        }
        tls.build()
    }
}
