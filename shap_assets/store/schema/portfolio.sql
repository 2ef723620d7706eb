{# Views and macros read __book by its own name, so a macro called from another catalog fails instead of
   reading the caller's `policies`. #}
CREATE VIEW policies AS SELECT {{ columns | map("ident") | join(", ") }} FROM __book;
