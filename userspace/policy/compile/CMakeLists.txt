picket_layer(policy_compile picket_policy_parse)

# zones.c embeds the Public Suffix List and rules/dns.
find_file(PUBLIC_SUFFIX_LIST public_suffix_list.dat PATHS /usr/share/publicsuffix REQUIRED
          DOC "The Public Suffix List, from the package publicsuffix")
set(dns_rules ${PROJECT_SOURCE_DIR}/rules/dns)
set_source_files_properties(zones.c PROPERTIES
  COMPILE_DEFINITIONS "PUBLIC_SUFFIX_LIST=\"${PUBLIC_SUFFIX_LIST}\";DNS_RULES=\"${dns_rules}\""
  OBJECT_DEPENDS
  "${PUBLIC_SUFFIX_LIST};${dns_rules}/providers.txt;${dns_rules}/tenants.txt;${dns_rules}/labels.txt")
