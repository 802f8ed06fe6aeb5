package localdb_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/localdb"
)

func Example() {
	ctx := context.Background()
	home, err := os.MkdirTemp("", "my-game")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(home)

	config := localdb.Config{Home: home}
	url, err := localdb.Start(ctx, config)
	if err != nil {
		log.Fatal(err)
	}
	defer localdb.Stop(ctx, config)

	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer conn.Close(ctx)
	var database string
	err = conn.QueryRow(ctx, "SELECT current_database()").Scan(&database)
	fmt.Println(database, err)
	// Output: worldstore <nil>
}
