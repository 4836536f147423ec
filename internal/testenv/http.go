package testenv

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
)

// callJSON sends body and decodes the answer into reply. Either may be nil. Any status
// but 200 is an error.
func callJSON(ctx context.Context, method, url string, body, reply any) error {
	var sent bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&sent).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, url, &sent)
	if err != nil {
		return err
	}
	// Without keep-alives no goroutine outlives a request.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%s %s: %w", method, url, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s: %s", method, url, response.Status)
	}
	if reply == nil {
		return nil
	}
	if err := json.NewDecoder(response.Body).Decode(reply); err != nil {
		return fmt.Errorf("read the answer of %s: %w", url, err)
	}
	return nil
}
