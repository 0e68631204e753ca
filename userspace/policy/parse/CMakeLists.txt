picket_layer(policy_parse picket_policy_model PkgConfig::crypto)
