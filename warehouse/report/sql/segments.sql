-- Segments of users come before segments of items.
SELECT replace(segment, '_', ' ') AS segment, definition, users, held_out_rows
FROM segments
WHERE dataset = $dataset AND users > 0
ORDER BY
    list_position(
        ['everyone', 'all', 'short_history', 'medium_history', 'long_history', 'cold', 'head', 'tail', 'new'],
        segments.segment
    ),
    segments.segment
