//! `consume`, from librdkafka's mock cluster to a local folder.

use std::fs;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use serde_json::{Value, json};

use crate::connector::Connector;
use crate::server::{files_under, ids_in};

struct Setup {
    cluster: MockCluster<'static, DefaultProducerContext>,
    connector: Connector,
}

impl Setup {
    fn new(partitions: i32) -> Self {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("t", partitions, 1).unwrap();
        Self {
            cluster,
            connector: Connector::new(),
        }
    }

    fn send(&self, partition: i32, values: &[&str]) {
        let producer: BaseProducer = ClientConfig::new()
            .set("bootstrap.servers", self.cluster.bootstrap_servers())
            .create()
            .unwrap();
        for value in values {
            producer
                .send(
                    BaseRecord::to("t")
                        .partition(partition)
                        .key("k")
                        .payload(*value)
                        .timestamp(1000),
                )
                .unwrap();
        }
        producer.flush(Duration::from_secs(30)).unwrap();
    }

    fn consume(&self, changes: Value) -> Result<String, String> {
        let mut config = json!({
            "bootstrap.servers": self.cluster.bootstrap_servers(), "topics": "t", "group.id": "g",
            // The mock makes a rebalance last as long as the session.
            "session.timeout.ms": 3000, "heartbeat.interval.ms": 300,
            "s3_endpoint": format!("file://{}", self.connector.path("out").display()),
            "s3_bucket_name": "lake", "s3_bucket_path": "d",
            "format": "JSONL", "format.compression.compression_type": "No Compression",
        });
        config
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        self.connector.consume(&config)
    }

    /// Each file's name and text.
    fn files(&self, folder: &str) -> Vec<(String, String)> {
        let folder = self.connector.path("out/lake/d").join(folder);
        let read = |name: String| (name.clone(), fs::read_to_string(folder.join(name)).unwrap());
        files_under(&folder).into_iter().map(read).collect()
    }

    fn ids(&self) -> Vec<u64> {
        let folder = self.connector.path("out/lake/d/t");
        files_under(&folder)
            .iter()
            .flat_map(|name| ids_in(&folder.join(name)))
            .collect()
    }
}

#[test]
fn a_second_run_goes_on_from_the_first_though_the_group_refuses_offsets() {
    let setup = Setup::new(2);
    setup.send(0, &[r#"{"id":1}"#, "{\n \"id\": 2}", r#"{"id":3}"#]);
    setup.send(1, &[r#"{"id":5}"#]);
    let refusals = [RDKafkaRespErr::RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS; 2];
    setup
        .cluster
        .request_errors(RDKafkaApiKey::OffsetCommit, &refusals);
    setup.consume(json!({"flush_size": 2})).unwrap();
    setup.send(0, &[r#"{"id":4}"#]);
    assert!(
        setup
            .consume(json!({}))
            .unwrap()
            .contains("Stored 1 record in 1 file.")
    );

    let names: Vec<String> = setup.files("t").into_iter().map(|(name, _)| name).collect();
    let name =
        |partition, offset| format!("partition={partition}/t+{partition}+{offset:010}.jsonl");
    assert_eq!(names, [name(0, 0), name(0, 2), name(0, 3), name(1, 0)]);
    assert_eq!(setup.ids(), [1, 2, 3, 4, 5]);
}

#[test]
fn a_fetch_that_fails_on_the_broker_is_tried_again() {
    let setup = Setup::new(1);
    setup.send(0, &[r#"{"id":1}"#, r#"{"id":2}"#]);
    let failures = [
        RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN,
        RDKafkaRespErr::RD_KAFKA_RESP_ERR_NETWORK_EXCEPTION,
    ];
    setup
        .cluster
        .request_errors(RDKafkaApiKey::Fetch, &failures);
    setup.consume(json!({})).unwrap();
    assert_eq!(setup.ids(), [1, 2]);
}

#[test]
fn a_bad_record_stops_the_run_after_those_before_it_or_becomes_a_dead_letter() {
    let setup = Setup::new(1);
    setup.send(0, &[r#"{"id":1}"#, "null", "{", r#"{"id":2}"#]);
    let log = setup.consume(json!({})).unwrap_err();
    assert!(
        log.contains("Topic t, partition 0, offset 2: its value is not JSON"),
        "{log}"
    );
    assert_eq!(setup.ids(), [1]);

    setup.consume(json!({"errors.tolerance": "all"})).unwrap();
    assert_eq!(setup.ids(), [1, 2]);
    let [(name, text)] = &setup.files("_dead_letters/t")[..] else {
        panic!("one file")
    };
    let letter: Value = serde_json::from_str(text).unwrap();
    assert_eq!(
        (&**name, &letter["value"]),
        ("t+0+0000000002.jsonl", &json!("ew=="))
    );
}

#[test]
fn csv_gets_a_column_for_every_field_and_for_kafkas_own() {
    let setup = Setup::new(1);
    setup.send(0, &[r#"{"a":1}"#, r#"{"b":[NaN],"_kafka_key":0}"#, "7"]);
    setup.consume(json!({"format": {"format_type": "CSV", "compression": {"compression_type": "No Compression"}}, "kafka_columns": true})).unwrap();
    let text: String = setup
        .files("t")
        .into_iter()
        .map(|(_, text)| text.replace('"', ""))
        .collect();
    let expected = [
        "a,b,_kafka_key_1,value,_kafka_topic,_kafka_partition,_kafka_offset,_kafka_timestamp,_kafka_key,_kafka_headers",
        "1,,,,t,0,0,1000,k,[]",
        ",[NaN],0,,t,0,1,1000,k,[]",
        ",,,7,t,0,2,1000,k,[]",
    ];
    assert_eq!(text.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn a_newer_state_is_refused() {
    let setup = Setup::new(1);
    let folder = setup.connector.path("out/lake/d/_ds3/g/t");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("0.state"), r#"{"version":2}"#).unwrap();
    assert!(
        setup
            .consume(json!({}))
            .unwrap_err()
            .contains("0.state has version 2")
    );
}
