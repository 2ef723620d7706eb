{% from "factors/sql/means.sql" import against_base %}
{{ against_base(fine=false) }}
