# Runs picket's Sigma rules, and stock rules for Linux, on picket's OCSF events.
# ecs.yml takes the same rules and fields. What picket does not record is an error.
name: picket OCSF
priority: 20
transformations:
  - id: unknown_logsource
    type: rule_failure
    message: picket has no events for this rule's logsource
    rule_cond_not: true
    rule_cond_op: or
    rule_conditions:
      - {type: logsource, product: linux, category: process_creation}
      - {type: logsource, product: linux, category: file_event}
      - {type: logsource, product: linux, category: file_delete}
      - {type: logsource, product: linux, category: file_rename}
      - {type: logsource, product: linux, category: network_connection}
      - {type: logsource, product: linux, category: dns_query}
      - {type: logsource, category: dns}
      - {type: logsource, product: picket, category: finding}
      - {type: logsource, product: picket, category: status}
      - {type: logsource, product: picket, category: loss}

  - id: inbound_connections
    type: detection_item_failure
    message: picket records only the connections that a session initiates
    field_name_conditions:
      - {type: include_fields, fields: [Initiated]}
    detection_item_cond_op: or
    detection_item_conditions:
      - {type: match_string, cond: any, pattern: "(?i)false"}
      - {type: match_value, cond: any, value: false}

  - id: unknown_outcome
    type: detection_item_failure
    message: an Outcome is denied, would-deny, alerted, excepted or recorded
    field_name_conditions:
      - {type: include_fields, fields: [Outcome]}
    detection_item_conditions:
      - type: match_string
        cond: any
        negate: true
        pattern: (denied|would-deny|alerted|excepted|recorded)$

  - id: initiated
    type: set_value
    value: 2
    field_name_conditions:
      - {type: include_fields, fields: [Initiated]}

  - id: outcome_ids
    type: map_string
    mapping: {denied: "2", would-deny: "15", alerted: "19", excepted: "1", recorded: "17"}
    field_name_conditions:
      - {type: include_fields, fields: [Outcome]}

  - id: outcome_numbers
    type: convert_type
    target_type: num
    field_name_conditions:
      - {type: include_fields, fields: [Outcome]}

  - id: common_fields
    type: field_name_mapping
    mapping:
      Computer: device.hostname
      Session: metadata.correlation_uid
      Agent: unmapped.agent.name
      Role: unmapped.agent.role
      Rule: unmapped.rule
      Outcome: disposition_id
      Severity: severity_id

  - id: started_process
    type: field_name_mapping
    mapping:
      Image: process.file.path
      CommandLine: process.cmd_line
      CurrentDirectory: process.working_directory
      ProcessId: process.pid
      ProcessGuid: process.uid
      User: process.user.name
      LogonId: process.auid
      ParentImage: process.parent_process.file.path
      ParentCommandLine: process.parent_process.cmd_line
      ParentProcessId: process.parent_process.pid
      ParentProcessGuid: process.parent_process.uid
      ParentUser: process.parent_process.user.name
    rule_conditions:
      - {type: logsource, category: process_creation}

  - id: acting_process
    type: field_name_mapping
    mapping:
      Image: actor.process.file.path
      CommandLine: actor.process.cmd_line
      CurrentDirectory: actor.process.working_directory
      ProcessId: actor.process.pid
      ProcessGuid: actor.process.uid
      User: actor.process.user.name
      LogonId: actor.process.auid
      ParentImage: actor.process.parent_process.file.path
      ParentCommandLine: actor.process.parent_process.cmd_line
      ParentProcessId: actor.process.parent_process.pid
      ParentProcessGuid: actor.process.parent_process.uid
      ParentUser: actor.process.parent_process.user.name
    rule_cond_op: or
    rule_conditions:
      - {type: logsource, category: file_event}
      - {type: logsource, category: file_delete}
      - {type: logsource, category: file_rename}
      - {type: logsource, category: network_connection}
      - {type: logsource, category: dns_query}
      - {type: logsource, category: dns}

  - id: file_fields
    type: field_name_mapping
    mapping:
      TargetFilename: file.path
    rule_cond_op: or
    rule_conditions:
      - {type: logsource, category: file_event}
      - {type: logsource, category: file_delete}

  - id: rename_fields
    type: field_name_mapping
    mapping:
      SourceFilename: file.path
      TargetFilename: file_result.path
    rule_conditions:
      - {type: logsource, category: file_rename}

  - id: connection_fields
    type: field_name_mapping
    mapping:
      DestinationIp: dst_endpoint.ip
      DestinationPort: dst_endpoint.port
      DestinationHostname: dst_endpoint.hostname
      Protocol: connection_info.protocol_name
      Initiated: connection_info.direction_id
    rule_conditions:
      - {type: logsource, category: network_connection}

  - id: query_fields
    type: field_name_mapping
    mapping:
      QueryName: query.hostname
      query: query.hostname
      record_type: query.type
    rule_cond_op: or
    rule_conditions:
      - {type: logsource, category: dns_query}
      - {type: logsource, category: dns}

  - id: count_field
    type: field_name_mapping
    mapping:
      Count: count
    rule_cond_op: or
    rule_conditions:
      - {type: logsource, category: finding}
      - {type: logsource, category: loss}

  - id: loss_fields
    type: field_name_mapping
    mapping:
      Reason: unmapped.gap.reason
    rule_conditions:
      - {type: logsource, category: loss}

  - id: status_fields
    type: field_name_mapping
    mapping:
      Status: unmapped.status
    rule_conditions:
      - {type: logsource, category: status}

  - id: unknown_field
    type: strict_field_mapping_failure

  # The check above sees neither of these. Its pattern fits every name that is mapped to.
  - id: keywords_or_unknown_reference
    type: detection_item_failure
    message: picket has no full text for keywords, or lacks the field that a fieldref names
    field_name_conditions:
      - {type: exclude_fields, mode: re, fields: ['[a-z_]+(\.|_id$)', count$]}

  - id: own_events
    type: add_condition
    conditions:
      metadata.product.name: picket

  - id: executions
    type: add_condition
    conditions:
      metadata.event_code: exec
    rule_conditions:
      - {type: logsource, category: process_creation}

  - id: files_written
    type: add_condition
    conditions:
      metadata.event_code: file
      activity_id: [1, 3]
      unmapped.picket.op: [create, open, truncate]
    rule_conditions:
      - {type: logsource, category: file_event}

  - id: files_deleted
    type: add_condition
    conditions:
      metadata.event_code: file
      activity_id: 4
    rule_conditions:
      - {type: logsource, category: file_delete}

  - id: files_renamed
    type: add_condition
    conditions:
      metadata.event_code: file
      activity_id: 5
    rule_conditions:
      - {type: logsource, category: file_rename}

  - id: connections
    type: add_condition
    conditions:
      metadata.event_code: [connect, proxy]
    rule_conditions:
      - {type: logsource, category: network_connection}

  - id: queries
    type: add_condition
    conditions:
      metadata.event_code: dns
    rule_cond_op: or
    rule_conditions:
      - {type: logsource, category: dns_query}
      - {type: logsource, category: dns}

  - id: own_category
    type: add_condition
    template: true
    conditions:
      metadata.event_code: $category
    rule_conditions:
      - {type: logsource, product: picket}

  # A finding is sent again as its count grows, and should alert once.
  - id: new_findings
    type: add_condition
    conditions:
      activity_id: 1
    rule_conditions:
      - {type: logsource, category: finding}
