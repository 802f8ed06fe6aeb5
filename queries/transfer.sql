-- name: AddTransfers :exec
INSERT INTO worldstore.transfer (family, world, id, from_name, to_name, bound_for, to_family, tick, seq, version, new_ids, entities, payload)
SELECT @family::integer, @world::integer, r.id, @from_name::text, r.to_name, r.to_name, nullif(r.to_family, 0), r.tick, r.seq, r.version, r.new_ids, r.entities, r.payload
FROM (SELECT unnest(@ids::text[]) AS id, unnest(@to_names::text[]) AS to_name, unnest(@to_families::integer[]) AS to_family,
             unnest(@ticks::bigint[]) AS tick, unnest(@seqs::integer[]) AS seq, unnest(@versions::integer[]) AS version,
             unnest(@new_ids::boolean[]) AS new_ids, unnest(@entities::integer[]) AS entities, unnest(@payloads::text[]) AS payload) r;

-- name: ListTransfers :many
-- It names no family, because any may have sent to a world.
SELECT * FROM worldstore.open_transfer
WHERE sqlc.arg(name)::text IN ('', from_name, to_name) AND sqlc.arg(id)::text IN ('', id)
ORDER BY sent, tick, seq;

-- name: CountTransfers :one
SELECT count(*) AS open, coalesce(extract(epoch FROM now() - min(sent)), 0)::float8 AS oldest_seconds
FROM worldstore.open_transfer WHERE sqlc.arg(name)::text IN (from_name, to_name);

-- name: Inbound :many
SELECT family, id, leg, to_family, octet_length(payload)::integer AS size FROM worldstore.transfer
WHERE bound_for = @name AND coalesce(to_family, @family::integer) = @family::integer AND id <> ALL (@skip::text[])
ORDER BY sent, tick, seq LIMIT @most;

-- name: BindTransfer :one
UPDATE worldstore.transfer SET to_family = coalesce(to_family, @to_family::integer) WHERE family = @family AND id = @id AND leg = @leg
RETURNING to_family;

-- name: GetTransfers :many
SELECT * FROM worldstore.transfer WHERE family = @family AND id = ANY (@ids::text[]) ORDER BY sent, tick, seq;

-- name: SetTransferProblem :exec
UPDATE worldstore.transfer SET problem = @problem WHERE family = @family AND id = @id AND leg = @leg AND problem <> @problem;

-- name: TurnTransferBack :one
UPDATE worldstore.transfer SET leg = leg + 1, bound_for = from_name, to_family = @to_family::integer, new_ids = false, problem = ''
WHERE family = @family AND id = @id AND leg = @leg
RETURNING world;

-- name: DeleteTransfers :exec
DELETE FROM worldstore.transfer WHERE family = @family AND id = ANY (@ids::text[]);

-- name: ClaimReceipts :many
INSERT INTO worldstore.receipt AS r (family, id, leg, from_family, state, epoch)
SELECT @family::integer, unnest(@ids::text[]), unnest(@legs::integer[]), @from_family::integer, 'claimed', @epoch::bigint
ON CONFLICT (family, id, leg) DO UPDATE SET epoch = excluded.epoch WHERE r.state = 'claimed' AND r.epoch <= excluded.epoch
RETURNING id, leg;

-- name: SignReceipts :execrows
UPDATE worldstore.receipt SET state = 'arrived' WHERE family = @family AND id = ANY (@ids::text[]) AND state = 'claimed' AND epoch = @epoch;

-- name: DropClaim :exec
DELETE FROM worldstore.receipt WHERE family = @family AND id = @id AND leg = @leg AND state = 'claimed' AND epoch = @epoch;

-- name: LiveEpochs :many
SELECT epoch FROM worldstore.world WHERE family = @family AND lease_until > clock_timestamp();

-- name: VoidReceipt :one
INSERT INTO worldstore.receipt AS r (family, id, leg, from_family, state, epoch) VALUES (@family, @id, @leg, @from_family, 'void', 0)
ON CONFLICT (family, id, leg) DO UPDATE
SET state = CASE WHEN r.state = 'claimed' AND r.epoch <> ALL (@live::bigint[]) THEN 'void' ELSE r.state END
RETURNING state;

-- name: ArrivedReceipts :many
SELECT id, from_family FROM worldstore.receipt WHERE family = @family AND state = 'arrived';

-- name: DeleteArrivedReceipts :exec
DELETE FROM worldstore.receipt WHERE family = @family AND id = ANY (@ids::text[]) AND state = 'arrived';

-- name: DeleteVoidReceipt :exec
DELETE FROM worldstore.receipt WHERE family = @family AND id = @id AND leg = @leg AND state = 'void';

-- name: AddCrossings :exec
INSERT INTO worldstore.crossing (family, world, tick, version, departed, arrived)
SELECT @family::integer, @world::integer, unnest(@ticks::bigint[]), unnest(@versions::integer[]), unnest(@departed::text[]), unnest(@arrived::text[]);

-- name: ListCrossings :many
SELECT c.tick, c.version, c.departed, c.arrived
FROM (SELECT unnest(@worlds::integer[]) AS world, unnest(@last_ticks::bigint[]) AS last_tick) w
JOIN worldstore.crossing c ON c.world = w.world AND c.tick <= w.last_tick
WHERE c.family = @family AND c.tick > @after ORDER BY c.tick LIMIT @most;

-- name: ListParents :many
SELECT world, parent, fork_tick FROM worldstore.world w (family, world, name, parent, fork_tick) WHERE family = @family AND parent IS NOT NULL;

-- name: SweepCrossings :exec
DELETE FROM worldstore.crossing c WHERE c.family = @family
AND c.tick <= (SELECT coalesce(min(w.first_tick), 9223372036854775807) FROM worldstore.world w WHERE w.family = @family AND w.name IS NOT NULL);
