-- Segments of users come before segments of items.
SELECT replace(segment, '_history', ' history') AS segment, definition, users, held_out_rows
FROM segments
WHERE dataset = $dataset AND users >= if(segments.segment LIKE '%=%', 10, 1)
ORDER BY
    list_position(
        ['everyone', 'all', 'short_history', 'medium_history', 'long_history', 'cold', 'head', 'tail', 'new'],
        segments.segment
    ),
    segments.segment
