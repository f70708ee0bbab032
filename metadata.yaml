metadataSpecVersion: "1.0"
data:
  name: S3 (Rust)
  definitionId: 9aba9e80-3a9f-4d31-a2ac-49ff51798e29
  connectorType: destination
  connectorSubtype: file
  # Placeholders: set both to where you publish the image and the manual. spec/spec.json has the URL too.
  dockerRepository: localhost/destination-s3
  documentationUrl: https://example.com/destination-s3
  dockerImageTag: 0.1.0
  githubIssueLabel: destination-s3
  license: MIT
  releaseStage: alpha
  supportLevel: community
  supportsRefreshes: true
  supportsFileTransfer: true
  connectorIPCOptions:
    dataChannel:
      version: "0.0.2"
      supportedSerialization: [JSONL]
      supportedTransport: [SOCKET, STDIO]
  tags:
    - language:rust
