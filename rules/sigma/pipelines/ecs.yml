# Runs picket's Sigma rules, and stock rules for Linux, on picket's ECS events.
# ocsf.yml takes the same rules and fields. What picket does not record is an error.
name: picket ECS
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
    value: egress
    field_name_conditions:
      - {type: include_fields, fields: [Initiated]}

  - id: common_fields
    type: field_name_mapping
    mapping:
      Computer: host.name
      Session: picket.session.id
      Agent: gen_ai.agent.name
      Role: picket.role
      Rule: rule.id
      Outcome: picket.outcome
      Severity: event.severity

  - id: process_fields
    type: field_name_mapping
    mapping:
      Image: process.executable
      CommandLine: process.command_line
      CurrentDirectory: process.working_directory
      ProcessId: process.pid
      ProcessGuid: process.entity_id
      User: user.name
      LogonId: picket.process.login_uid
      ParentImage: process.parent.executable
      ParentCommandLine: process.parent.command_line
      ParentProcessId: process.parent.pid
      ParentProcessGuid: process.parent.entity_id
      ParentUser: process.parent.real_user.name
    rule_cond_op: or
    rule_conditions:
      - {type: logsource, category: process_creation}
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
      SourceFilename: picket.old_path
      TargetFilename: file.path
    rule_conditions:
      - {type: logsource, category: file_rename}

  - id: connection_fields
    type: field_name_mapping
    mapping:
      DestinationIp: destination.ip
      DestinationPort: destination.port
      DestinationHostname: destination.domain
      Protocol: network.transport
      Initiated: network.direction
    rule_conditions:
      - {type: logsource, category: network_connection}

  - id: query_fields
    type: field_name_mapping
    mapping:
      QueryName: dns.question.name
      query: dns.question.name
      record_type: dns.question.type
    rule_cond_op: or
    rule_conditions:
      - {type: logsource, category: dns_query}
      - {type: logsource, category: dns}

  - id: count_field
    type: field_name_mapping
    mapping:
      Count: picket.count
    rule_cond_op: or
    rule_conditions:
      - {type: logsource, category: finding}
      - {type: logsource, category: loss}

  - id: loss_fields
    type: field_name_mapping
    mapping:
      Reason: picket.detail.gap.reason
    rule_conditions:
      - {type: logsource, category: loss}

  - id: status_fields
    type: field_name_mapping
    mapping:
      Status: picket.detail.status
    rule_conditions:
      - {type: logsource, category: status}

  - id: unknown_field
    type: strict_field_mapping_failure

  # The check above sees neither of these. Its pattern fits every name that is mapped to.
  - id: keywords_or_unknown_reference
    type: detection_item_failure
    message: picket has no full text for keywords, or lacks the field that a fieldref names
    field_name_conditions:
      - {type: exclude_fields, mode: re, fields: ['[a-z_]+\.']}

  - id: own_events
    type: add_condition
    conditions:
      event.module: picket

  - id: executions
    type: add_condition
    conditions:
      event.code: exec
    rule_conditions:
      - {type: logsource, category: process_creation}

  - id: files_written
    type: add_condition
    conditions:
      event.code: file
      event.action: [create, write, truncate]
    rule_conditions:
      - {type: logsource, category: file_event}

  - id: files_deleted
    type: add_condition
    conditions:
      event.code: file
      event.action: delete
    rule_conditions:
      - {type: logsource, category: file_delete}

  - id: files_renamed
    type: add_condition
    conditions:
      event.code: file
      event.action: rename
    rule_conditions:
      - {type: logsource, category: file_rename}

  - id: connections
    type: add_condition
    conditions:
      event.code: [connect, proxy]
    rule_conditions:
      - {type: logsource, category: network_connection}

  - id: queries
    type: add_condition
    conditions:
      event.code: dns
    rule_cond_op: or
    rule_conditions:
      - {type: logsource, category: dns_query}
      - {type: logsource, category: dns}

  - id: own_category
    type: add_condition
    template: true
    conditions:
      event.code: $category
    rule_conditions:
      - {type: logsource, product: picket}

  # A finding is sent again as its count grows, and should alert once.
  - id: new_findings
    type: add_condition
    conditions:
      picket.finding.update: false
    rule_conditions:
      - {type: logsource, category: finding}
