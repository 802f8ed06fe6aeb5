package eventstore

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/age"
	"github.com/worldstore/worldstore/internal/base/glob"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// Forever is the age of a [Tier] that never ends.
const Forever time.Duration = math.MaxInt64

const defaultCompactAfter = 10 * time.Minute

// Policy says how much history some worlds keep. [Store.Maintain] applies it.
type Policy struct {
	// Pattern is a world's name or a glob; see [Store.ResolvePattern]. An exact name wins, then the longest pattern.
	Pattern string
	// Tiers go from the newest history to the oldest. Past the last, only tagged states and the head stay.
	Tiers Tiers
	// CompactAfter is the age at which history is packed. Default 10 minutes.
	CompactAfter time.Duration
	// KeepComponents keep every event until the last tier ends.
	KeepComponents []string
}

// Tier keeps one state for each step, or with the zero Step every tick, until history reaches an age.
type Tier struct {
	Every Step
	Until time.Duration
}

// Tiers are a policy's tiers, each coarser and lasting longer than the one before.
type Tiers []Tier

// ParseTiers reads tiers as in "all:1d,1m:30d,1h:forever".
func ParseTiers(text string) (tiers Tiers, err error) {
	for part := range strings.SplitSeq(text, ",") {
		step, until, ok := strings.Cut(strings.TrimSpace(part), ":")
		if !ok {
			return nil, errorf(ecs.ErrInvalid, "%.40q is not a tier; write a step and an age for each, as in all:1d,1m:30d,1h:forever", part)
		}
		tier := Tier{Until: Forever}
		if step != "all" {
			if tier.Every, err = ParseStep(step); err != nil {
				return nil, fmt.Errorf("tier %.40q: %w", part, err)
			}
		}
		if until != "forever" {
			if tier.Until, ok = age.Parse(until); !ok {
				return nil, errorf(ecs.ErrInvalid, "tier %.40q: write its age as in 90s, 10m, 12h, 30d or 4w, or as forever", part)
			}
		}
		tiers = append(tiers, tier)
	}
	return tiers, tiers.check()
}

// String returns a tier as [ParseTiers] reads it.
func (t Tier) String() string {
	until := "forever"
	if t.Until != Forever {
		until = age.Format(t.Until)
	}
	return cmp.Or(t.Every.String(), "all") + ":" + until
}

// String returns what [ParseTiers] reads.
func (tiers Tiers) String() string {
	parts := make([]string, len(tiers))
	for i, tier := range tiers {
		parts[i] = tier.String()
	}
	return strings.Join(parts, ",")
}

func (tiers Tiers) check() error {
	if len(tiers) == 0 || len(tiers) > 16 {
		return errorf(ecs.ErrInvalid, "a policy has from 1 to 16 tiers, not %d", len(tiers))
	}
	for i, t := range tiers {
		all := t.Every == Step{}
		finer := func(earlier Tier) bool {
			return all || t.Every.Ticks > 0 && t.Every.Ticks <= earlier.Every.Ticks || t.Every.Duration > 0 && t.Every.Duration <= earlier.Every.Duration
		}
		switch {
		case !all && !t.Every.valid(), t.Until != Forever && !validAge(t.Until):
			return errorf(ecs.ErrInvalid, "tier %q needs a step and an age above 0, in whole ticks or milliseconds", t)
		case i > 0 && t.Until <= tiers[i-1].Until:
			return errorf(ecs.ErrInvalid, "tier %q must last longer than %q before it; each age counts from now", t, tiers[i-1])
		case slices.ContainsFunc(tiers[:i], finer):
			return errorf(ecs.ErrInvalid, "tier %q must have a longer step than the tiers before it", t)
		case t.Every.Duration > t.Until:
			return errorf(ecs.ErrInvalid, "tier %q has a step longer than its age; the step comes first, as in 1m:30d", t)
		}
	}
	return nil
}

// SetPolicy stores a policy in place of any with the same pattern, and returns it with its defaults. It discards nothing itself.
func (s *Store) SetPolicy(ctx context.Context, policy Policy) (_ Policy, err error) {
	policy.CompactAfter = cmp.Or(policy.CompactAfter, defaultCompactAfter)
	policy.KeepComponents, err = checkKept(policy.KeepComponents)
	if err = cmp.Or(err, policy.Tiers.check()); err != nil {
		return policy, err
	}
	if !validAge(policy.CompactAfter) {
		return policy, errorf(ecs.ErrInvalid, "the age at which to compact is %v; it must be above 0, in whole milliseconds", policy.CompactAfter)
	}
	if policy.Pattern, err = s.ResolvePattern(ctx, policy.Pattern); err != nil {
		return policy, err
	}
	return policy, s.transact(ctx, beginChange, func(t transaction) error {
		if err := s.needFormat2(ctx, t.q, "a policy"); err != nil {
			return err
		}
		return t.q.PutPolicy(ctx, policy.Pattern, policy.Tiers.String(), int64(policy.CompactAfter), policy.KeepComponents)
	})
}

// DeletePolicy deletes the policy with a pattern, or fails with [ErrNotFound].
func (s *Store) DeletePolicy(ctx context.Context, pattern string) error {
	if err := checkLabel("world", pattern); err != nil {
		return err
	}
	return s.transact(ctx, beginChange, func(t transaction) error {
		deleted, err := t.q.DeletePolicy(ctx, pattern)
		if err == nil && deleted == 0 {
			deleted, err = t.q.DeletePolicy(ctx, glob.Literal(pattern))
		}
		return needRow(deleted, err, errorf(ErrNotFound, "there is no policy for %q", pattern))
	})
}

// Policies lists the policies, in order of pattern.
func (s *Store) Policies(ctx context.Context) (policies []Policy, err error) {
	stored, err := listPolicies(ctx, s.queries)
	for _, p := range stored {
		policies = append(policies, p.Policy)
	}
	return policies, classify(ctx, err)
}

// storedPolicy is a policy and the time at which it was stored, which identifies it.
type storedPolicy struct {
	Policy
	stored time.Time
}

func listPolicies(ctx context.Context, q *dbsqlc.Queries) (policies []storedPolicy, err error) {
	rows, err := q.ListPolicies(ctx)
	for _, row := range rows {
		tiers, err := ParseTiers(row.Tiers)
		if err != nil {
			return nil, fmt.Errorf("the stored policy for %q: %w", row.Pattern, err)
		}
		policies = append(policies, storedPolicy{Policy{row.Pattern, tiers, time.Duration(row.CompactAfter), row.Keep}, row.Stored})
	}
	return policies, err
}

// policyFor chooses a world's policy. Of patterns that are equally long, the first wins.
func policyFor(policies []storedPolicy, world string) (best storedPolicy, found bool) {
	// The escaped name comes first: the bare one was stored as a glob, before there was such a world.
	for _, exact := range []string{glob.Literal(world), world} {
		if i := slices.IndexFunc(policies, func(p storedPolicy) bool { return p.Pattern == exact }); i >= 0 {
			return policies[i], true
		}
	}
	for _, p := range policies {
		if glob.Match(p.Pattern, world) && len(p.Pattern) > len(best.Pattern) {
			best, found = p, true
		}
	}
	return best, found
}

// period is how often the policy is worth applying.
func (p Policy) period() time.Duration {
	return min(max(min(p.CompactAfter, p.Tiers[0].Until)/10, time.Second), time.Minute)
}
