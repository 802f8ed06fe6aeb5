package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/worldstore/worldstore/cmd/worldctl/cli"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

// Each command is a process of its own, so the stock one never sees the game's steps.
func TestMain(m *testing.M) {
	testscript.Main(pgtest.Wrap(m), map[string]func(){
		"gamectl":  main,
		"worldctl": func() { cli.Main(cli.Config{}) },
	})
}

func TestGoSteps(t *testing.T) {
	url := pgtest.New(t)
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("WORLDSTORE_URL", url)
			return nil
		},
	})
}
