//! Connect's single message transforms, and Debezium's ExtractNewRecordState.
