package protocol_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
)

func ExampleDecoder() {
	var decoder protocol.Decoder
	for _, event := range []struct{ name, data string }{
		{"server-intent", `{"payloads":[{"intentCode":"xfer-full"}]}`},
		{"put-object", `{"kind":"flag","key":"banner","version":3,"object":{"on":true}}`},
		{"payload-transferred", `{"state":"(p:abc:3)","version":3}`},
		{"goodbye", `{"reason":"incident","protocolFallbackTTL":600}`},
	} {
		switch outcome, err := decoder.Decode(event.name, []byte(event.data)); {
		case err != nil:
			log.Fatal(err)
		case outcome.Data != nil:
			fmt.Println(outcome.Data.Intent, outcome.Data.Changes[0].Key, outcome.Data.Selector.State)
		case outcome.Fallback != nil:
			fmt.Println("fall back for", outcome.Fallback.TTL)
		}
	}
	// Output:
	// full banner (p:abc:3)
	// fall back for 10m0s
}

// A change set passes through a broker as one message.
func ExampleEncodePoll() {
	message, err := protocol.EncodePoll(pipeline.ChangeSet{
		Intent: pipeline.Partial, Changes: []pipeline.Change{pipeline.Delete(pipeline.KindFlag, "banner", 4)},
	})
	if err != nil {
		log.Fatal(err)
	}
	outcome, err := protocol.DecodePoll(bytes.NewReader(message))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(outcome.Data.Intent, outcome.Data.Changes[0].Key, outcome.Data.Changes[0].Deleted)
	// Output: partial banner true
}
