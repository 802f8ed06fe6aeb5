package worldtest_test

import (
	"testing"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/worldtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestEachTestHasADatabaseOfItsOwn(t *testing.T) {
	for name, server := range map[string]string{"a given server": pgtest.Empty(t), "the private server": ""} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("WORLDSTORE_HOME", pgtest.Home(t))
			t.Setenv("WORLDSTORE_URL", "not for tests")
			t.Setenv("WORLDSTORE_TEST_URL", server)
			var url string
			t.Run("inner", func(t *testing.T) { url = worldtest.URL(t) })
			if store, err := eventstore.Open(t.Context(), url); err == nil {
				store.Close()
				t.Error("the database outlived its test")
			}
			for range 2 {
				// Tick 0 would conflict in a database that the other shares.
				rec, err := recorder.Open(t.Context(), worldtest.Store(t), "arena", recorder.Config{})
				if err == nil {
					err = rec.Commit(t.Context(), 0)
					defer rec.Close(t.Context())
				}
				if err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}
