"""A bucket on the S3 server of the `s3` fixture."""

import itertools

_buckets = itertools.count()


class Bucket:
    """A new bucket. dscli reaches it through `proxy`, and the test through boto3."""

    key, secret = "DUMMYACCESSKEY", "dummy-secret-for-tests"

    def __init__(self, client, proxy):
        self.client, self.proxy = client, proxy
        self.name = f"bucket-{next(_buckets)}"
        self.url = f"s3://{self.name}"
        client.create_bucket(Bucket=self.name)

    def put(self, key, data):
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.s3.models import s3_backends

        s3_backends[DEFAULT_ACCOUNT_ID]["aws"].put_object(self.name, key, data)

    def contents(self):
        listed = self.client.list_objects_v2(Bucket=self.name).get("Contents", [])
        keys = [item["Key"] for item in listed]
        return {
            key: self.client.get_object(Bucket=self.name, Key=key)["Body"].read() for key in keys
        }

    def unfinished_uploads(self):
        return self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", [])
