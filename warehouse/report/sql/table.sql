FROM query_table($table) WHERE dataset = $dataset ORDER BY ALL
