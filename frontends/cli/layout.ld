/* Code that most runs never reach goes behind the rest. The kernel maps a binary in large pieces,
   so a run's memory depends on how closely its code lies together. A stale name costs only memory. */
SECTIONS {
  .text.rare : {
    /* Whole crates. */
    *aws_lc*(.text .text.*) *.rustls*(.text .text.*) *.webpki*(.text .text.*) *.h2-*(.text .text.*)
    *.rmcp*(.text .text.*) *.oauth2*(.text .text.*) *.async_*(.text .text.*)
    *.zbus*(.text .text.*) *.zvariant*(.text .text.*) *.secret_service*(.text .text.*)
    *keyring*(.text .text.*) *.num_bigint*(.text .text.*)
    *.image*(.text .text.*) *.zune*(.text .text.*) *.png-*(.text .text.*) *.gif-*(.text .text.*)
    *.weezl*(.text .text.*) *.moxcms*(.text .text.*) *.fdeflate*(.text .text.*)
    *.miniz*(.text .text.*) *.flate2*(.text .text.*) *.tar-*(.text .text.*) *zstd*(.text .text.*)
    *.syntect*(.text .text.*) *.fancy_regex*(.text .text.*) *.two_face*(.text .text.*)
    *.axum*(.text .text.*) *tungstenite*(.text .text.*) *.multer*(.text .text.*)
    *.prometheus*(.text .text.*) *.portable_pty*(.text .text.*)
    *.biu_acp*(.text .text.*) *.biu_bridge*(.text .text.*) *.biu_worker*(.text .text.*)
    *.agent_client*(.text .text.*) *.serde_with*(.text .text.*)
    *.clap_complete*(.text .text.*) *.clap_mangen*(.text .text.*) *.toml_edit*(.text .text.*)
    *.html5gum*(.text .text.*) *.similar*(.text .text.*) *tree_sitter*(.text .text.*)
    *.regex_*(.text .text.*) *.aho_corasick*(.text .text.*) *.grep_*(.text .text.*)
    *.encoding_rs*(.text .text.*) *.globset*(.text .text.*) *.ignore-*(.text .text.*)
    *.rayon*(.text .text.*) *.crossbeam*(.text .text.*)
    /* Their generic functions, which lie in the crates that use them. */
    *(.text.*rustls* .text.*2h2* .text.*h2..* .text.*rmcp* .text.*oauth2* .text.*zbus* .text.*zvariant*
      .text.*keyring* .text.*5image* .text.*zune_jpeg* .text.*image_webp* .text.*3png* .text.*3gif*
      .text.*syntect* .text.*fancy_regex* .text.*axum* .text.*tungstenite* .text.*biu_acp*
      .text.*biu_bridge* .text.*biu_worker* .text.*agent_client* .text.*toml_edit* .text.*html5gum*
      .text.*similar* .text.*regex_* .text.*grep_* .text.*rayon*)
    /* Modules of biu's own. */
    *(.text.*3mcp* .text.*..mcp..* .text.*7account* .text.*..account..* .text.*9diagnosis*
      .text.*6upkeep6update* .text.*3vcs* .text.*7sandbox* .text.*7archive* .text.*7restore*
      .text.*7plugins* .text.*4scan*)
    *(.text.unlikely.*)
  }
} INSERT AFTER .text;
