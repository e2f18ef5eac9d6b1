analytics:
  target: duckdb
  outputs:
    duckdb:
      type: duckdb
      path: analytics.duckdb
      config_options:
        autoinstall_known_extensions: false

    snowflake:
      type: snowflake
      account: "{{ env_var('SNOWFLAKE_ACCOUNT') }}"
      user: "{{ env_var('SNOWFLAKE_USER') }}"
      # Snowflake blocks sign-in with a password alone, so give a key, as a file or as text.
      private_key_path: "{{ env_var('SNOWFLAKE_PRIVATE_KEY_PATH', '') }}"
      private_key: "{{ env_var('SNOWFLAKE_PRIVATE_KEY', '') }}"
      private_key_passphrase: "{{ env_var('SNOWFLAKE_PRIVATE_KEY_PASSPHRASE', '') }}"
      password: "{{ env_var('SNOWFLAKE_PASSWORD', '') }}"
      role: "{{ env_var('SNOWFLAKE_ROLE', 'transformer') }}"
      warehouse: "{{ env_var('SNOWFLAKE_WAREHOUSE', 'transforming') }}"
      database: "{{ env_var('SNOWFLAKE_DATABASE', 'analytics') }}"
      schema: "{{ env_var('SNOWFLAKE_SCHEMA', 'main') }}"
      # For a stand-in such as fakesnow. Left empty, the account decides the address.
      host: "{{ env_var('SNOWFLAKE_HOST', '') }}"
      port: "{{ env_var('SNOWFLAKE_PORT', '443') | as_number }}"
      protocol: "{{ env_var('SNOWFLAKE_PROTOCOL', 'https') }}"
